//! Hands each alert to the stream and to every handle, apart from the envelopes.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::Stream;

use super::{Alert, AlertKind};
use crate::lock;

/// Past this many unread notices, a new one takes the place and the count of the oldest like it.
const MAX_UNREAD: usize = 256;

#[derive(Clone)]
pub(crate) enum Notice {
    Alert(Alert),
    Connected(String),
}

#[derive(Default)]
pub(crate) struct Hub {
    stream: Arc<Inbox>,
    state: Mutex<HubState>,
}

#[derive(Default)]
struct HubState {
    handles: Vec<Weak<Inbox>>,
    totals: [u64; AlertKind::ALL.len()],
}

#[derive(Default)]
pub(crate) struct Inbox {
    state: Mutex<InboxState>,
    arrived: Condvar,
    has_news: AtomicBool,
}

#[derive(Default)]
struct InboxState {
    unread: VecDeque<Notice>,
    reader: Option<Waker>,
    closed: bool,
}

/// A nozzle's alerts, apart from its envelopes. It ends when the nozzle's connections have closed for good.
///
/// Nothing is dropped while it goes unread: past 256 alerts, those of one kind are merged and their counts added.
pub struct Alerts(Arc<Inbox>);

impl Hub {
    pub fn stream_inbox(&self) -> Arc<Inbox> {
        self.stream.clone()
    }

    pub fn subscribe(&self) -> Alerts {
        let mut state = lock(&self.state);
        let stream = lock(&self.stream.state);
        let unread =
            stream.unread.iter().filter(|notice| matches!(notice, Notice::Alert(_))).cloned().collect();
        let inbox = Mutex::new(InboxState { unread, reader: None, closed: stream.closed });
        let inbox = Arc::new(Inbox { state: inbox, ..Inbox::default() });
        state.handles.retain(|handle| handle.strong_count() > 0);
        state.handles.push(Arc::downgrade(&inbox));
        Alerts(inbox)
    }

    pub fn raise(&self, mut alert: Alert) {
        let mut state = lock(&self.state);
        let total = &mut state.totals[alert.kind() as usize];
        *total = total.saturating_add(alert.count.unwrap_or(0));
        alert.total = *total;
        self.inboxes(&state).for_each(|inbox| inbox.put(Notice::Alert(alert.clone())));
    }

    pub fn connected(&self, url: String) {
        self.stream.put(Notice::Connected(url));
    }

    pub fn close(&self) {
        self.inboxes(&lock(&self.state)).for_each(|inbox| inbox.change(|state| state.closed = true));
    }

    fn inboxes(&self, state: &HubState) -> impl Iterator<Item = Arc<Inbox>> {
        state.handles.iter().filter_map(Weak::upgrade).chain([self.stream.clone()])
    }
}

impl Inbox {
    /// Without the lock, so that it can be asked before every envelope.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_news.load(Ordering::Acquire)
    }

    pub fn poll_take(&self, cx: &mut Context<'_>) -> Poll<Option<Notice>> {
        let mut state = lock(&self.state);
        let notice = state.unread.pop_front();
        self.has_news.store(!state.unread.is_empty(), Ordering::Release);
        if notice.is_none() && !state.closed {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(notice)
    }

    fn put(&self, mut notice: Notice) {
        self.change(|state| {
            let is_like = |earlier: &Notice| match (earlier, &notice) {
                (Notice::Alert(earlier), Notice::Alert(alert)) => earlier.is_like(alert),
                (earlier, notice) => {
                    matches!((earlier, notice), (Notice::Connected(_), Notice::Connected(_)))
                }
            };
            if state.unread.len() >= MAX_UNREAD
                && let Some(index) = state.unread.iter().position(is_like)
                && let (Some(Notice::Alert(earlier)), Notice::Alert(alert)) =
                    (state.unread.remove(index), &mut notice)
            {
                alert.absorb(&earlier);
            }
            state.unread.push_back(notice);
            self.has_news.store(true, Ordering::Release);
        });
    }

    fn change(&self, change: impl FnOnce(&mut InboxState)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
        self.arrived.notify_all();
    }
}

impl Notice {
    fn into_alert(self) -> Option<Alert> {
        if let Self::Alert(alert) = self { Some(alert) } else { None }
    }
}

impl Alerts {
    /// The next alert. Cancelling the call loses nothing.
    pub async fn next(&mut self) -> Option<Alert> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next alert, if one is waiting.
    pub fn try_next(&mut self) -> Option<Alert> {
        lock(&self.0.state).unread.pop_front()?.into_alert()
    }

    /// An iterator that blocks its thread until the next alert. On a thread of its own, it gets alerts out even
    /// while the handler blocks a single-threaded runtime.
    pub fn blocking(self) -> impl Iterator<Item = Alert> {
        std::iter::from_fn(move || {
            let waited = self
                .0
                .arrived
                .wait_while(lock(&self.0.state), |state| state.unread.is_empty() && !state.closed);
            waited.unwrap_or_else(PoisonError::into_inner).unread.pop_front()?.into_alert()
        })
    }
}

impl Stream for Alerts {
    type Item = Alert;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Alert>> {
        self.0.poll_take(cx).map(|notice| notice?.into_alert())
    }
}

impl fmt::Debug for Alerts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alerts").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alert::Cause;

    #[test]
    fn unread_alerts_are_bounded_and_keep_their_counts() {
        let hub = Hub::default();
        hub.raise(Alert::new(Cause::TruncatingBuffer, Some(5)));
        (0..10_000).for_each(|_| hub.raise(Alert::new(Cause::BufferOverflow, Some(1))));
        hub.close();
        let unread: Vec<_> = hub.subscribe().blocking().collect();
        assert_eq!((unread.len(), unread[0].kind()), (MAX_UNREAD, AlertKind::TruncatingBuffer));
        assert_eq!(unread.iter().filter_map(Alert::count).sum::<u64>(), 10_005);
    }
}
