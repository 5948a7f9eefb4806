use std::fmt;

/// What an alert is about. The names from [`as_str`](Self::as_str) are stable, for labels and log lines.
///
/// The SDK never raises [`DestinationDown`](Self::DestinationDown), [`QueueFilling`](Self::QueueFilling) or
/// [`QueueOverflow`](Self::QueueOverflow). They are here so that a nozzle which forwards has one vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
pub enum AlertKind {
    /// Doppler dropped messages meant for this connection, and said so in the stream.
    TruncatingBuffer,
    /// The server closed the WebSocket with 1008: a ping went unanswered.
    PolicyViolation,
    /// The Traffic Controller cut off a consumer that read too slowly.
    SlowConsumer,
    /// Doppler or the RLP dropped envelopes.
    PlatformDrop,
    /// The SDK's buffer is filling. Nothing is lost yet.
    Lagging,
    /// The SDK's buffer was full and dropped envelopes.
    BufferOverflow,
    /// The stream broke.
    Disconnected,
    /// A destination that the nozzle forwards to is unreachable.
    DestinationDown,
    /// The nozzle's own queue is filling.
    QueueFilling,
    /// The nozzle's own queue was full and dropped messages.
    QueueOverflow,
    /// An earlier condition has ended.
    Recovered,
}

impl AlertKind {
    /// Every kind, in the order of declaration: `ALL[kind as usize] == kind`.
    pub const ALL: [Self; 11] = [
        Self::TruncatingBuffer,
        Self::PolicyViolation,
        Self::SlowConsumer,
        Self::PlatformDrop,
        Self::Lagging,
        Self::BufferOverflow,
        Self::Disconnected,
        Self::DestinationDown,
        Self::QueueFilling,
        Self::QueueOverflow,
        Self::Recovered,
    ];

    /// The name in snake case, such as `truncating_buffer`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::TruncatingBuffer => "truncating_buffer",
            Self::PolicyViolation => "policy_violation",
            Self::SlowConsumer => "slow_consumer",
            Self::PlatformDrop => "platform_drop",
            Self::Lagging => "lagging",
            Self::BufferOverflow => "buffer_overflow",
            Self::Disconnected => "disconnected",
            Self::DestinationDown => "destination_down",
            Self::QueueFilling => "queue_filling",
            Self::QueueOverflow => "queue_overflow",
            Self::Recovered => "recovered",
        }
    }
}

impl fmt::Display for AlertKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
