//! The one loop that runs a destination: connect, send, settle, retry.

mod flights;
mod notices;
mod packer;
mod refusals;
mod resend;
mod route;
mod sender;
mod session;
mod throttle;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::{Interval, MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use self::{route::Route, sender::Sender, session::End};
use crate::{
    alerts::Alerts,
    output::link::{Cause, Link},
    queue::Cursor,
    settings::{Destination, Settings},
};

/// How often timeouts and new drops are looked at.
const TICK: Duration = Duration::from_millis(250);

/// The two ways to end a driver.
#[derive(Debug, Clone, Default)]
pub struct Stop {
    /// End when the backlog is delivered.
    pub drain: CancellationToken,
    /// End within [`WIND_DOWN`](crate::settings::WIND_DOWN), backlog or not.
    pub halt: CancellationToken,
}

pub struct Driver {
    route: Route,
    sender: Sender,
    stop: Stop,
    ticks: Interval,
    /// Connections in a row that the peer closed on its first lines.
    instant_closes: u32,
}

impl Driver {
    pub fn new(
        destination: &Destination,
        settings: &Settings,
        cursor: Cursor,
        alerts: &Alerts,
        stop: Stop,
    ) -> Result<Self> {
        let route = Route::new(destination, alerts.clone())?;
        let sender = Sender::new(destination, settings, route.connectors(), cursor, alerts.subscribe());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { route, sender, stop, ticks, instant_closes: 0 })
    }

    /// Fails only if no retry can help.
    pub async fn run(mut self) -> Result<()> {
        let mut ready = None;
        loop {
            let (endpoint, link) = match ready.take() {
                Some(connected) => connected,
                None => match self.connect().await {
                    Some(connected) => connected,
                    None => return Ok(()),
                },
            };
            match self.serve(endpoint, link).await {
                End::Stopped => return Ok(()),
                End::Returned(connected) => ready = Some(connected),
                End::Failed(failure) if failure.cause == Cause::Fatal => return Err(failure.error),
                End::Failed(failure) => self.route.failed(endpoint, failure),
            }
        }
    }

    /// Tries the endpoints in turn until one answers, or there is reason to stop.
    async fn connect(&mut self) -> Option<(usize, Box<dyn Link>)> {
        loop {
            let (endpoint, attempt) = self.route.attempt();
            tokio::pin!(attempt);
            let result = loop {
                self.sender.cursor().set_health(self.route.health());
                self.sender.count_lost();
                // A loss line is worth one more try, but not the whole deadline.
                let is_done =
                    self.sender.is_drained() && !(self.route.is_untried() && self.sender.owes_loss_line());
                tokio::select! {
                    biased;
                    () = self.stop.halt.cancelled() => return None,
                    () = self.stop.drain.cancelled(), if is_done => {
                        if self.sender.is_drained() {
                            return None;
                        }
                    }
                    result = &mut attempt => break result,
                    _ = self.ticks.tick() => {}
                }
            };
            match result {
                Ok(link) => return Some((endpoint, link)),
                Err(error) => self.route.failed(endpoint, Cause::DOWN.because(error)),
            }
        }
    }
}

type Connectors = Arc<[crate::output::link::Connector]>;
