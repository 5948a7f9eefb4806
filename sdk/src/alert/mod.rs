//! Alerts: found by [`signals`] and [`lag`], thinned by [`coalesce`], and handed out by [`hub`].

mod coalesce;
mod hub;
mod kind;
mod lag;
mod sentence;
mod signals;

use std::time::Duration;

pub(crate) use self::coalesce::Coalescer;
pub use self::hub::Alerts;
pub(crate) use self::hub::{Hub, Inbox, Notice};
pub use self::kind::AlertKind;
pub use self::lag::Lag;
pub(crate) use self::lag::{LagChange, LagWatch};
pub(crate) use self::signals::Signals;

/// Data is being lost or is about to be, or that has ended.
///
/// It prints as a sentence or two with the count, whose problem it is and what to do. A storm of one kind
/// is merged into an alert every few seconds, whose [`count`](Self::count) is their sum.
#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    cause: Cause,
    count: Option<u64>,
    total: u64,
}

/// Whose problem an [`Alert`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum Blame {
    /// This nozzle is too slow.
    ThisNozzle,
    /// A consumer of the platform is too slow: this one or another.
    SomeNozzle,
    /// The platform is overloaded.
    Platform,
    /// The platform, the network or this nozzle's login.
    Either,
    /// Nothing is wrong any more.
    Nobody,
}

impl Blame {
    /// The name in snake case, such as `this_nozzle`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ThisNozzle => "this_nozzle",
            Self::SomeNozzle => "some_nozzle",
            Self::Platform => "platform",
            Self::Either => "either",
            Self::Nobody => "nobody",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    TruncatingBuffer,
    PolicyViolation {
        reason: String,
    },
    /// We were cut off while we were behind.
    CutOff {
        how: String,
    },
    /// The platform says that it cut someone off.
    SlowConsumerReported {
        who: Option<String>,
    },
    /// It says so soon after it cut us off.
    SlowConsumerConfirmed,
    DopplerEgress,
    RlpEgress,
    Ingress {
        component: &'static str,
    },
    Lagging(Box<Lag>),
    BufferOverflow,
    Disconnected {
        why: String,
    },
    Recovered {
        ended: AlertKind,
        after: Duration,
        was_gap: bool,
    },
}

impl Alert {
    pub(crate) fn new(cause: Cause, count: Option<u64>) -> Self {
        Self { cause, count, total: 0 }
    }

    /// What it is about.
    pub fn kind(&self) -> AlertKind {
        match self.cause {
            Cause::TruncatingBuffer => AlertKind::TruncatingBuffer,
            Cause::PolicyViolation { .. } => AlertKind::PolicyViolation,
            Cause::CutOff { .. } | Cause::SlowConsumerReported { .. } | Cause::SlowConsumerConfirmed => {
                AlertKind::SlowConsumer
            }
            Cause::DopplerEgress | Cause::RlpEgress | Cause::Ingress { .. } => AlertKind::PlatformDrop,
            Cause::Lagging(_) => AlertKind::Lagging,
            Cause::BufferOverflow => AlertKind::BufferOverflow,
            Cause::Disconnected { .. } => AlertKind::Disconnected,
            Cause::Recovered { .. } => AlertKind::Recovered,
        }
    }

    /// Whose problem it is.
    pub fn blame(&self) -> Blame {
        match self.cause {
            Cause::TruncatingBuffer
            | Cause::PolicyViolation { .. }
            | Cause::CutOff { .. }
            | Cause::SlowConsumerConfirmed
            | Cause::Lagging(_)
            | Cause::BufferOverflow => Blame::ThisNozzle,
            Cause::SlowConsumerReported { .. } | Cause::DopplerEgress | Cause::RlpEgress => Blame::SomeNozzle,
            Cause::Ingress { .. } => Blame::Platform,
            Cause::Disconnected { .. } => Blame::Either,
            Cause::Recovered { .. } => Blame::Nobody,
        }
    }

    /// How many since the last alert of this kind, if that is known.
    ///
    /// It counts envelopes lost for `truncating_buffer`, `platform_drop` and `buffer_overflow`, and
    /// connections that the platform reports having cut for `slow_consumer`.
    pub fn count(&self) -> Option<u64> {
        self.count
    }

    /// The sum of the [`count`](Self::count) of every alert of this kind so far.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether it is about a condition that lasts until a `recovered` names its kind, rather than about one event.
    pub fn is_lasting(&self) -> bool {
        use Cause::{BufferOverflow, CutOff, Disconnected, Lagging, PolicyViolation};
        matches!(
            self.cause,
            PolicyViolation { .. } | CutOff { .. } | Disconnected { .. } | Lagging(_) | BufferOverflow
        )
    }

    /// For `recovered`, the kind of the condition that has ended.
    pub fn ended(&self) -> Option<AlertKind> {
        if let Cause::Recovered { ended, .. } = self.cause { Some(ended) } else { None }
    }

    /// For `recovered` after a broken connection, how long it was down.
    pub fn gap(&self) -> Option<Duration> {
        if let Cause::Recovered { after, was_gap: true, .. } = self.cause { Some(after) } else { None }
    }

    /// For `lagging`, the figures and the advice.
    pub fn lag(&self) -> Option<&Lag> {
        if let Cause::Lagging(lag) = &self.cause { Some(lag) } else { None }
    }

    fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.cause) == std::mem::discriminant(&other.cause)
            && self.ended() == other.ended()
    }

    /// Takes over the count of an earlier alert that will not be delivered.
    fn absorb(&mut self, earlier: &Self) {
        self.count = self.count.into_iter().chain(earlier.count).reduce(u64::saturating_add);
    }
}

/// `kind`, `blame`, `message`, and those of `count`, `total`, `ended`, `gap_seconds` and `lag` that apply.
#[cfg(feature = "serde")]
impl serde::Serialize for Alert {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", &self.kind())?;
        map.serialize_entry("blame", &self.blame())?;
        map.serialize_entry("message", &self.to_string())?;
        if let Some(count) = self.count {
            map.serialize_entry("count", &count)?;
            map.serialize_entry("total", &self.total)?;
        }
        self.ended().map(|ended| map.serialize_entry("ended", &ended)).transpose()?;
        self.gap().map(|gap| map.serialize_entry("gap_seconds", &gap.as_secs_f64())).transpose()?;
        self.lag().map(|lag| map.serialize_entry("lag", lag)).transpose()?;
        map.end()
    }
}
