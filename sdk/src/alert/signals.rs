//! Finds the platform's reports of loss among the envelopes.
//!
//! An app chooses the text of its logs and the names of its metrics, but not their origin or source id.

use std::time::{Duration, Instant};

use super::{Alert, Cause};
use crate::envelope::{Counter, Event, guid};
use crate::error::printable;
use crate::{Encoding, Envelope, Kind, Payload};

/// Each is followed by the count, if there is one.
const TRUNCATION_TEXTS: [&str; 4] = [
    "TB: Output channel too full",
    "Log message output too high. We've dropped",
    "Log message output is too high.",
    "We've truncated",
];
const OLD_SLOW_CONSUMER: &str = "dopplerProxy.slowConsumer";
const SLOW_CONSUMER_TITLE: &str = "Traffic Controller has disconnected slow consumer";
/// The Traffic Controller sends its counter once a minute.
const COUNTER_DELAY: Duration = Duration::from_secs(90);

/// One connection's view. The platform reports some losses twice, and this counts them once.
#[derive(Default)]
pub(crate) struct Signals {
    /// The form and the count of a truncation whose other form has not come yet.
    truncation: Option<(Kind, u64)>,
    /// How many cuts were announced by an event and are still to come in the counter, and since when.
    announced: Option<(u64, Instant)>,
}

impl Signals {
    #[inline]
    pub fn inspect(&mut self, envelope: &Envelope<'_>, now: Instant) -> Option<Alert> {
        let suspect = match (envelope.encoding(), envelope.kind()) {
            (Encoding::V1, _) => matches!(envelope.origin().first(), Some(b'd' | b'D' | b'l' | b'L')),
            // Finding V2's origin takes a walk through the tags, so the payload goes first.
            (Encoding::V2, Kind::Log) => {
                matches!(envelope.payload(), Payload::Log(log) if truncation(&log.message).is_some())
            }
            (Encoding::V2, Kind::Gauge) => {
                matches!(envelope.payload(), Payload::Gauge(gauge) if gauge.get(OLD_SLOW_CONSUMER).is_some())
            }
            (Encoding::V2, kind) => matches!(kind, Kind::Counter | Kind::Event),
        };
        if suspect { self.examine(envelope, now) } else { None }
    }

    fn examine(&mut self, envelope: &Envelope<'_>, now: Instant) -> Option<Alert> {
        let is_old_doppler = || matches!(&*envelope.origin(), b"doppler" | b"DopplerServer");
        match envelope.payload() {
            Payload::Log(log) if is_old_doppler() && envelope.tag("source_type")? == "LGR" => {
                self.truncated(Kind::Log, first_number(truncation(&log.message)?))
            }
            Payload::Counter(counter) if counter.delta > 0 => self.counter(envelope, counter, now),
            Payload::Gauge(gauge)
                if envelope.origin() == "LoggregatorTrafficController" && !is_app(envelope) =>
            {
                self.cut_off(gauge.get(OLD_SLOW_CONSUMER)?.value as u64, now)
            }
            Payload::Event(event)
                if event.title == SLOW_CONSUMER_TITLE && envelope.source_id() == "traffic_controller" =>
            {
                self.announced = Some((self.take_announced(now) + 1, now));
                Some(Alert::new(Cause::SlowConsumerReported { who: consumer(event) }, Some(1)))
            }
            _ => None,
        }
    }

    fn counter(&mut self, envelope: &Envelope<'_>, counter: Counter<'_>, now: Instant) -> Option<Alert> {
        let is_ingress = || envelope.tag("direction").is_some_and(|direction| direction == "ingress");
        let cause = match (&*counter.name, &*envelope.origin()) {
            _ if is_app(envelope) => return None,
            (b"TruncatingBuffer.DroppedMessages", b"doppler" | b"DopplerServer") => {
                return self.truncated(Kind::Counter, Some(counter.delta));
            }
            (b"doppler_proxy.slow_consumer", b"loggregator.trafficcontroller")
            | (b"grpcConnector.slowConsumers" | b"listeners.slowConsumer", b"LoggregatorTrafficController") =>
            {
                return self.cut_off(counter.delta, now);
            }
            (b"dropped", b"loggregator.doppler") if is_ingress() => Cause::Ingress { component: "Doppler" },
            (b"dropped", b"loggregator.doppler")
            | (
                b"TruncatingBuffer.totalDroppedMessages"
                | b"messageRouter.totalDroppedMessages"
                | b"Diode.totalDroppedMessages",
                b"DopplerServer",
            ) => Cause::DopplerEgress,
            // Nothing that the RLP drops was on its way to a V1 nozzle.
            (b"dropped", b"loggregator.rlp") if envelope.encoding() == Encoding::V1 => return None,
            (b"dropped", b"loggregator.rlp") if is_ingress() => {
                Cause::Ingress { component: "The Reverse Log Proxy" }
            }
            (b"dropped", b"loggregator.rlp") => Cause::RlpEgress,
            _ => return None,
        };
        Some(Alert::new(cause, Some(counter.delta)))
    }

    fn truncated(&mut self, form: Kind, count: Option<u64>) -> Option<Alert> {
        if self.truncation.take().is_some_and(|(earlier, counted)| earlier != form && Some(counted) == count)
        {
            return None;
        }
        self.truncation = count.map(|count| (form, count));
        Some(Alert::new(Cause::TruncatingBuffer, count))
    }

    fn cut_off(&mut self, count: u64, now: Instant) -> Option<Alert> {
        let news = count.saturating_sub(self.take_announced(now));
        (news > 0).then(|| Alert::new(Cause::SlowConsumerReported { who: None }, Some(news)))
    }

    fn take_announced(&mut self, now: Instant) -> u64 {
        self.announced.take().filter(|&(_, since)| now - since < COUNTER_DELAY).map_or(0, |(count, _)| count)
    }
}

fn is_app(envelope: &Envelope<'_>) -> bool {
    guid(envelope.source_id()).is_some()
}

/// What follows one of the texts, if `message` starts with one.
fn truncation(message: &[u8]) -> Option<&[u8]> {
    TRUNCATION_TEXTS.iter().find_map(|text| message.strip_prefix(text.as_bytes()))
}

fn first_number(text: &[u8]) -> Option<u64> {
    let digits = text.split(|byte| !byte.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The subscription and the address that the event's body names.
fn consumer(event: Event<'_>) -> Option<String> {
    let body = event.body.to_string_lossy();
    let line = |name| {
        body.lines().find_map(|line| line.strip_prefix(name)).map(printable).filter(|text| !text.is_empty())
    };
    let address = line("X-Forwarded-For:").or_else(|| line("Remote Address:"))?;
    Some(format!("{} at {address}", line("Path:")?))
}
