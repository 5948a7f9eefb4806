//! What an alert says: how many, whose problem, what to do.

use std::fmt::{self, Display, Formatter};

use super::{Alert, AlertKind, Cause, Lag};
use crate::error::seconds;

const SCALE: &str = "run more instances with the same subscription id";

impl Display for Alert {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let counted = |noun: &'static str| {
            fmt::from_fn(move |f| {
                match self.count {
                    Some(1) => write!(f, "1 {noun}")?,
                    Some(count) => write!(f, "{count} {noun}s")?,
                    None => write!(f, "some {noun}s")?,
                }
                if self.total > self.count.unwrap_or(0) {
                    write!(f, " ({} so far)", self.total)
                } else {
                    Ok(())
                }
            })
        };
        let (envelopes, consumers) = (counted("envelope"), counted("slow consumer"));
        match &self.cause {
            Cause::TruncatingBuffer => {
                write!(
                    f,
                    "Doppler dropped {} because this nozzle read too slowly: {SCALE}.",
                    counted("message")
                )
            }
            Cause::PolicyViolation { reason } => write!(
                f,
                "The Firehose closed the connection with 1008 ({reason}): this nozzle answered a ping too late. \
                 Check its CPU and network, or {SCALE}. Reconnecting."
            ),
            Cause::CutOff { how } => write!(
                f,
                "The Firehose cut this nozzle off while it was behind ({how}): give it more CPU, or {SCALE}. Reconnecting."
            ),
            Cause::SlowConsumerReported { who } => {
                write!(f, "The Traffic Controller cut off {consumers}")?;
                who.iter().try_for_each(|who| write!(f, ", {who}"))?;
                f.write_str(". The signal is platform-wide, so it may be about another subscriber: scale the nozzle that was disconnected.")
            }
            Cause::SlowConsumerConfirmed => {
                write!(
                    f,
                    "The Traffic Controller cut off {consumers}, and this nozzle was just cut off: {SCALE}."
                )
            }
            Cause::DopplerEgress | Cause::RlpEgress => write!(
                f,
                "{} dropped {envelopes} for a slow subscriber, which may be this nozzle or another: if this one is \
                 short of CPU or bandwidth, {SCALE}.",
                if self.cause == Cause::RlpEgress { "The Reverse Log Proxy" } else { "Doppler" }
            ),
            Cause::Ingress { component } => write!(
                f,
                "{component} is overloaded and dropped {envelopes} on the way in. No nozzle is at fault: the \
                 platform's operator must scale it."
            ),
            Cause::Lagging(lag) => lag.fmt(f),
            Cause::BufferOverflow => write!(
                f,
                "This nozzle dropped {envelopes} because its buffer was full: make its handler faster, or {SCALE}."
            ),
            Cause::Disconnected { why } => {
                write!(
                    f,
                    "The stream is down: {why}. Reconnecting; the platform keeps nothing for an absent nozzle."
                )
            }
            Cause::Recovered { ended, after, was_gap: true } => {
                write!(f, "Connected again after {ended}, with a gap of {}.", seconds(*after))
            }
            Cause::Recovered { ended: AlertKind::Lagging, after, .. } => {
                write!(f, "This nozzle has caught up after lagging for {}.", seconds(*after))
            }
            Cause::Recovered { ended, after, .. } => {
                write!(f, "The {ended} has ended after {}.", seconds(*after))
            }
        }
    }
}

impl Display for Lag {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "This nozzle is falling behind: {:.0} envelopes a second come in and {:.0} are handled. Its buffer is {:.0}% full",
            self.rate_in,
            self.rate_out,
            self.fill * 100.0
        )?;
        self.time_left.iter().try_for_each(|left| write!(f, " and overflows in {}", seconds(*left)))?;
        match self.instances {
            Some(count) => {
                write!(f, ". Run {count} instances for each one now, with the same subscription id.")?
            }
            None => f.write_str(". Its handler is taking nothing: find what it is waiting for.")?,
        }
        for (index, (source, share)) in self.noisiest.iter().enumerate() {
            write!(f, "{} {source} ({:.0}%)", if index == 0 { " Noisiest:" } else { "," }, share * 100.0)?;
        }
        if self.noisiest.is_empty() { Ok(()) } else { f.write_str(".") }
    }
}
