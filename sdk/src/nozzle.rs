use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use tokio::sync::watch;

use crate::alert::{Hub, Inbox, Notice};
use crate::buffer::Buffer;
use crate::{Alert, Alerts, Batch, Builder, Envelope, Error, Stats};

/// What a [`Nozzle`] yields.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every event is the large one")]
pub enum Event {
    /// A log line, a metric or an event.
    Envelope(Envelope<'static>),
    /// Data is being lost or is about to be, or that has ended. It overtakes the envelopes in the buffer.
    Alert(Alert),
    /// A connection has opened, at the start or after a break.
    Connected {
        /// The stream's address.
        url: String,
    },
}

/// A live subscription: a [`Stream`] of envelopes, alerts and connection events.
///
/// An `Err` is final, and comes only with [`Builder::max_retries`]; what heals by itself is an alert. The
/// stream ends after a [`shutdown`](Self::shutdown). Dropping the nozzle closes its connections and discards
/// what is buffered. It needs no particular async runtime.
pub struct Nozzle {
    buffer: Arc<Buffer>,
    hub: Arc<Hub>,
    inbox: Arc<Inbox>,
    /// The batch that the stream is partway through.
    current: Option<Batch>,
    shutdown: ShutdownHandle,
}

/// Shuts a [`Nozzle`] down from another task or thread.
#[derive(Clone, Debug)]
pub struct ShutdownHandle(watch::Sender<bool>);

impl ShutdownHandle {
    /// As [`Nozzle::shutdown`].
    pub fn shutdown(&self) {
        self.0.send_replace(true);
    }
}

impl Nozzle {
    /// Starts the settings of a nozzle for this address; [`Builder`] lists its forms.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(Some(url.into()))
    }

    pub(crate) fn new(buffer: Arc<Buffer>, hub: Arc<Hub>, shutdown: watch::Sender<bool>) -> Self {
        Self { buffer, inbox: hub.stream_inbox(), hub, current: None, shutdown: ShutdownHandle(shutdown) }
    }

    /// The next event. Cancelling the call loses nothing.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next envelopes, without a copy or an allocation for each. Cancelling the call loses nothing.
    ///
    /// This yields no alerts: take them from [`alerts`](Self::alerts).
    ///
    /// ```no_run
    /// # async fn run(mut nozzle: nozzle_sdk::Nozzle) -> Result<(), nozzle_sdk::Error> {
    /// let alerts = nozzle.alerts();
    /// std::thread::spawn(move || alerts.blocking().for_each(|alert| eprintln!("{alert}")));
    /// while let Some(batch) = nozzle.next_batch().await {
    ///     for envelope in batch?.iter() {
    ///         println!("{} bytes from {}", envelope.as_bytes().len(), envelope.origin());
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn next_batch(&mut self) -> Option<Result<Batch, Error>> {
        let batch = match self.current.take() {
            None => poll_fn(|cx| self.poll_pop(cx)).await,
            rest => rest,
        };
        let Some(batch) = batch else { return self.buffer.take_error().map(Err) };
        self.count_delivered(batch.len());
        Some(Ok(batch))
    }

    /// A handle that gets every alert, starting with those that the stream has not yet yielded. It works
    /// while the handler is stuck.
    pub fn alerts(&self) -> Alerts {
        self.hub.subscribe()
    }

    /// A handle on the statistics.
    pub fn stats(&self) -> Stats {
        Stats(self.buffer.clone())
    }

    /// Asks the platform to stop sending. Keep reading: the nozzle yields all that was already sent, and
    /// then ends. A server that does not answer is given 5 s. The platform discards the batch that it was still
    /// gathering for this connection.
    pub fn shutdown(&self) {
        self.shutdown.shutdown();
    }

    /// A handle for calling [`shutdown`](Self::shutdown) from elsewhere, such as a signal handler's task.
    pub fn shutdown_handle(&self) -> ShutdownHandle {
        self.shutdown.clone()
    }

    /// Under tokio, a handler that is never kept waiting still lets its runtime's other tasks run.
    fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Option<Batch>> {
        let budget = ready!(tokio::task::coop::poll_proceed(cx));
        let popped = ready!(self.buffer.poll_pop(cx));
        budget.made_progress();
        Poll::Ready(popped)
    }

    fn count_delivered(&self, count: usize) {
        // Nothing else writes it, so this needs no atomic addition.
        let delivered = &self.buffer.counters.delivered;
        delivered.store(delivered.load(Relaxed) + count as u64, Relaxed);
    }
}

impl Stream for Nozzle {
    type Item = Result<Event, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            // Between batches the inbox is always polled, so that it can wake the handler.
            if (this.current.is_none() || this.inbox.has_news())
                && let Poll::Ready(Some(notice)) = this.inbox.poll_take(cx)
            {
                return Poll::Ready(Some(Ok(match notice {
                    Notice::Alert(alert) => Event::Alert(alert),
                    Notice::Connected(url) => Event::Connected { url },
                })));
            }
            if let Some(batch) = &mut this.current {
                let envelope = batch.iter().next().map(Envelope::into_owned);
                batch.taken += 1;
                if batch.len() == 0 {
                    this.current = None;
                }
                this.count_delivered(1);
                return Poll::Ready(envelope.map(|envelope| Ok(Event::Envelope(envelope))));
            }
            match ready!(this.poll_pop(cx)) {
                Some(batch) => this.current = Some(batch),
                // The reader's last alerts come before the end.
                None if this.inbox.has_news() => {}
                None => return Poll::Ready(this.buffer.take_error().map(Err)),
            }
        }
    }
}

impl Drop for Nozzle {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Nozzle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nozzle").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
