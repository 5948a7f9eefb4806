//! The SDK's own thread: everything that must go on whatever the handler does.
//!
//! ```text
//! connection ─ pump ─ transport ─ intake ─ buffer
//!      └────────────── monitor ─────┴───── alerts
//! ```

mod backoff;
mod connection;
mod intake;
mod monitor;
mod probe;
mod pump;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::try_join_all;
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinSet, LocalSet};
use url::Url;

pub(crate) use self::backoff::Backoff;
pub(crate) use self::intake::Intake;
use self::monitor::Monitor;
pub use self::probe::ProbeStep;
pub(crate) use self::probe::probe;
use crate::alert::Hub;
use crate::auth::{Tokens, discover};
use crate::buffer::Buffer;
use crate::settings::Plan;
use crate::transport::{self, Source};
use crate::{Error, ErrorKind, Nozzle};

/// What the tasks of the reader thread share.
pub(crate) struct Reader {
    pub plan: Rc<Plan>,
    pub tokens: Tokens,
    pub buffer: Arc<Buffer>,
    stream: Url,
    monitor: RefCell<Monitor>,
    stop: watch::Sender<bool>,
    #[cfg(feature = "names")]
    pub names: crate::names::Names,
}

/// Ends the handler's stream however the thread ends.
struct Outlet {
    buffer: Arc<Buffer>,
    hub: Arc<Hub>,
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.hub.close();
        self.buffer.close(Some(thread_failed()));
    }
}

pub(crate) async fn start(plan: Plan) -> Result<Nozzle, Error> {
    let buffer = Arc::new(Buffer::new(plan.tuning.buffer_size, plan.tuning.overflow, plan.encoding()));
    let hub = Arc::new(Hub::default());
    let stop = watch::Sender::new(false);
    // Made first, so that abandoning this call drops it and stops the thread.
    let nozzle = Nozzle::new(buffer.clone(), hub.clone(), stop.clone());
    let outlet = Outlet { buffer, hub };
    let (started, has_started) = oneshot::channel();

    spawn(move || async move {
        let mut stopped = stop.subscribe();
        let opened = tokio::select! {
            opened = Reader::open(plan, &outlet, stop) => opened,
            _ = stopped.wait_for(|stop| *stop) => return,
        };
        let _ = started.send(opened.as_ref().map(drop).map_err(Error::clone));
        if let Ok((reader, sources)) = opened {
            outlet.buffer.close(reader.run(sources).await.err());
        }
    })?;
    has_started.await.map_err(|_| thread_failed())??;
    Ok(nozzle)
}

/// Runs `work` on a new thread with its own runtime.
fn spawn<F: Future<Output = ()>>(work: impl FnOnce() -> F + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name("nozzle-reader".into()).spawn(|| {
        // Without a runtime `work` is dropped, which is how its caller learns of the failure.
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return };
        LocalSet::new().block_on(&runtime, work());
        // A token source or a name look-up may be blocked for ever.
        runtime.shutdown_background();
    });
    thread.map(drop).map_err(|_| thread_failed())
}

fn thread_failed() -> Error {
    Error::new(
        ErrorKind::Unreachable,
        "the nozzle's reader thread failed; check the limits on threads and open files",
    )
}

impl Reader {
    async fn open(
        plan: Plan,
        outlet: &Outlet,
        stop: watch::Sender<bool>,
    ) -> Result<(Rc<Self>, Vec<Source>), Error> {
        let plan = Rc::new(plan);
        let links = discover(&plan).await?;
        let reader = Rc::new(Self {
            tokens: Tokens::new(plan.clone(), links.uaa),
            buffer: outlet.buffer.clone(),
            stream: links.stream,
            monitor: RefCell::new(Monitor::new(outlet.buffer.clone(), outlet.hub.clone())),
            stop,
            #[cfg(feature = "names")]
            names: crate::names::Names::new(plan.tuning.name_cache_time),
            plan,
        });
        let sources = try_join_all((0..reader.plan.tuning.connections).map(|_| reader.connect())).await?;
        sources.iter().for_each(|source| reader.monitor.borrow_mut().connected(source.url()));
        Ok((reader, sources))
    }

    async fn connect(&self) -> Result<Source, Error> {
        let source = transport::open(&self.plan, &self.stream, &self.tokens).await?;
        // The pump takes it off again.
        self.buffer.counters.connections.fetch_add(1, Relaxed);
        Ok(source)
    }

    async fn run(self: Rc<Self>, sources: Vec<Source>) -> Result<(), Error> {
        let mut connections = JoinSet::new();
        for source in sources {
            connections.spawn_local(connection::keep(self.clone(), source));
        }
        let mut outcome = Ok(());
        let all_ended = async {
            while let Some(ended) = connections.join_next().await {
                if let Err(error) = ended.unwrap_or_else(|_| Err(thread_failed())) {
                    outcome = Err(error);
                    self.stop.send_replace(true);
                }
            }
        };
        tokio::select! {
            () = all_ended => {}
            () = self.chores() => {}
        }
        self.monitor.borrow_mut().finish();
        outcome
    }

    /// Never returns.
    async fn chores(&self) {
        let watch = async {
            loop {
                self.monitor.borrow_mut().tick(Instant::now());
                tokio::time::sleep(monitor::TICK).await;
            }
        };
        #[cfg(feature = "names")]
        let watch = futures_util::future::join(watch, crate::names::look_up(self));
        tokio::join!(watch, self.tokens.keep_fresh());
    }

    async fn stopped(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.stop.subscribe().wait_for(|stop| *stop).await;
    }
}
