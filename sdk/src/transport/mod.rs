//! The platform's three streams, each turned into protobuf envelopes.

mod frames;
#[cfg(feature = "gateway")]
mod gateway;
#[cfg(feature = "gateway")]
mod json;
#[cfg(feature = "rlp")]
mod rlp;
#[cfg(feature = "gateway")]
mod sse;
mod websocket;

use std::fmt;
use std::task::{Context, Poll};

use tokio::time::Instant;
use url::Url;

#[cfg(feature = "rlp")]
pub(crate) use self::rlp::rlp_url;
use crate::auth::Tokens;
use crate::reader::Intake;
use crate::settings::Plan;
use crate::{Error, Transport};

/// The platform's own clients take no more in one message.
const MAX_MESSAGE: usize = 10 << 20;

/// How a stream ended.
#[derive(Debug, PartialEq)]
pub(crate) enum End {
    /// With a WebSocket close frame.
    Closed { code: u16, reason: String },
    /// The connection just ended.
    Cut(String),
    /// The gateway's time for one stream was up.
    #[cfg_attr(not(feature = "gateway"), expect(dead_code))]
    Routine,
    /// The server fell silent, reported an error, or broke its protocol.
    Broken(String),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Closed { code, reason } => write!(f, "the server closed it with code {code}, {reason}"),
            Self::Cut(why) | Self::Broken(why) => f.write_str(why),
            Self::Routine => f.write_str("the gateway closed it as soon as it was open"),
        }
    }
}

fn too_large() -> End {
    End::Broken(format!("the server sent a message of more than {} MiB", MAX_MESSAGE >> 20))
}

/// An open stream.
pub(crate) type Source = Box<dyn Stream>;

pub(crate) trait Stream {
    fn url(&self) -> &Url;

    /// Reads once, gives the whole envelopes to `intake`, and returns the number of bytes read.
    fn poll_read(&mut self, cx: &mut Context<'_>, intake: &mut Intake) -> Poll<Result<usize, End>>;

    /// Asks the server to end the stream. What it has already sent can still be read.
    fn close(&mut self);

    /// Called twice a second: `stalled` if this call comes very late, `quiet` if the server has long been silent.
    fn keep_alive(&mut self, _now: Instant, _stalled: bool, _quiet: bool) {}

    /// Whether a live server sends something even when it has no envelopes.
    fn is_never_silent(&self) -> bool {
        true
    }

    fn closes_routinely(&self) -> bool {
        false
    }
}

pub(crate) async fn open(plan: &Plan, base: &Url, tokens: &Tokens) -> Result<Source, Error> {
    match plan.transport {
        Transport::Firehose => tokens.with(async |token| websocket::open(plan, base, token).await).await,
        #[cfg(feature = "gateway")]
        Transport::Gateway => tokens.with(async |token| gateway::open(plan, base, token).await).await,
        #[cfg(feature = "rlp")]
        Transport::Rlp(ref address) => rlp::open(plan, rlp_url(address)?).await,
    }
}

/// A token needs one of these; none if access to the app is enough.
pub(crate) fn accepted_scopes(plan: &Plan) -> &'static [&'static str] {
    match plan.transport {
        _ if plan.selection.app.is_some() => &[],
        Transport::Firehose => &["doppler.firehose"],
        #[cfg(any(feature = "gateway", feature = "rlp"))]
        _ if !plan.selection.source_ids.is_empty() => &[],
        #[cfg(any(feature = "gateway", feature = "rlp"))]
        _ => &["doppler.firehose", "logs.admin"],
    }
}
