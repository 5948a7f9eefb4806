//! Keeps one connection's place in the subscription filled.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::pump::{Ended, pump};
use super::{Backoff, Reader};
use crate::transport::{End, Source};
use crate::{Error, ErrorKind};

/// A connection that carried data for this long was healthy, and the backoff starts afresh.
const HEALTHY_WITH_DATA: Duration = Duration::from_secs(3);
/// The same for a stream that has nothing to say.
const HEALTHY_WHEN_QUIET: Duration = Duration::from_secs(20);
/// How long before the gateway's routine close the next stream is opened, at most.
const OVERLAP: Duration = Duration::from_secs(10);
/// A routine close sooner than this is a fault.
const SHORTEST_LIFETIME: Duration = Duration::from_millis(500);

struct Connection {
    reader: Rc<Reader>,
    backoff: Backoff,
    retries: usize,
    /// How long the gateway keeps a stream.
    lifetime: Duration,
    /// Streams that have a successor, and are read to their end.
    retiring: JoinSet<Ended>,
}

/// Returns after a shutdown, or when the retries are used up.
pub(super) async fn keep(reader: Rc<Reader>, first: Source) -> Result<(), Error> {
    let lifetime = reader.plan.tuning.gateway_stream_timeout;
    let mut connection =
        Connection { reader, backoff: Backoff::new(), retries: 0, lifetime, retiring: JoinSet::new() };
    let mut next = Ok(Some(first));
    while let Ok(Some(source)) = next {
        next = connection.read(source).await;
    }
    connection.retiring.join_all().await;
    next.map(drop)
}

impl Connection {
    /// Reads `source` until it ends or is due to, and returns the one to read next.
    async fn read(&mut self, source: Source) -> Result<Option<Source>, Error> {
        let (reader, opened) = (self.reader.clone(), Instant::now());
        let overlap = OVERLAP.min(self.lifetime / 4);
        let replace_at = source.closes_routinely().then(|| opened + self.lifetime - overlap);
        let close_at = Rc::new(Cell::new(None));
        let mut reading = Box::pin(pump(reader.clone(), source, close_at.clone()));

        let ended = tokio::select! {
            ended = &mut reading => ended,
            successor = successor(&reader, replace_at) => {
                // This platform's gateway may keep streams for longer than we expect.
                close_at.set(Some(Instant::now() + 2 * overlap));
                while self.retiring.try_join_next().is_some() {}
                self.retiring.spawn_local(reading);
                return Ok(Some(successor));
            }
        };
        let age = opened.elapsed();
        if age >= if ended.carried_data { HEALTHY_WITH_DATA } else { HEALTHY_WHEN_QUIET } {
            (self.backoff, self.retries) = (Backoff::new(), 0);
        }
        let next = tokio::select! {
            biased;
            () = reader.stopped() => Ok(None),
            source = self.reconnect(ended, age) => source.map(Some),
        };
        next
    }

    async fn reconnect(&mut self, mut ended: Ended, age: Duration) -> Result<Source, Error> {
        let (reader, broke_at) = (self.reader.clone(), std::time::Instant::now());
        if matches!(ended.end, End::Routine) && age >= SHORTEST_LIFETIME {
            self.lifetime = age;
            match reader.connect().await {
                Ok(source) => return Ok(source),
                Err(error) => ended.end = End::Broken(error.to_string()),
            }
        }
        reader.monitor.borrow_mut().broke(&ended, broke_at);

        let mut last_error = Error::new(ErrorKind::Unreachable, ended.end.to_string());
        let mut reported = None;
        while reader.plan.tuning.max_retries.is_none_or(|limit| self.retries < limit) {
            self.retries += 1;
            sleep(self.backoff.next_delay()).await;
            match reader.connect().await {
                Ok(source) => {
                    reader.buffer.counters.reconnects.fetch_add(1, Relaxed);
                    reader.monitor.borrow_mut().reconnected(source.url());
                    return Ok(source);
                }
                Err(error) => last_error = error,
            }
            // A new kind of failure may need a new remedy. The same one again is no news.
            if reported.replace(last_error.kind()) != Some(last_error.kind()) {
                reader.monitor.borrow_mut().still_down(&last_error);
            }
        }
        Err(Error::new(last_error.kind(), format!("gave up after {} retries: {last_error}", self.retries)))
    }
}

/// A stream opened at `time`, or as soon after as can be.
async fn successor(reader: &Reader, time: Option<Instant>) -> Source {
    let Some(time) = time else { return std::future::pending().await };
    sleep_until(time).await;
    let mut backoff = Backoff::new();
    loop {
        if !*reader.stop.borrow()
            && let Ok(source) = reader.connect().await
        {
            return source;
        }
        sleep(backoff.next_delay()).await;
    }
}
