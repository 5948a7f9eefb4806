//! What happens to each envelope on its way from a transport to the buffer.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Reader;
use crate::alert::Signals;
use crate::buffer::Block;
use crate::envelope::Layout;
use crate::{Encoding, Envelope};

/// The longest that an envelope is kept back while the socket has more to read.
const MAX_WAIT: Duration = Duration::from_millis(2);

pub(crate) struct Intake {
    reader: Rc<Reader>,
    encoding: Encoding,
    signals: Signals,
    block: Block,
    flushed_at: Instant,
    carried_data: bool,
    /// Read from the clock once a turn, not once an envelope.
    pub(super) now: Instant,
    #[cfg(feature = "names")]
    named: Vec<u8>,
}

impl Intake {
    pub(super) fn new(reader: Rc<Reader>) -> Self {
        let now = Instant::now();
        Self {
            encoding: reader.plan.encoding(),
            signals: Signals::default(),
            block: reader.buffer.empty_block(),
            flushed_at: now,
            carried_data: false,
            now,
            #[cfg(feature = "names")]
            named: Vec::new(),
            reader,
        }
    }

    #[inline]
    pub fn envelope(&mut self, bytes: &[u8]) {
        let Ok(layout) = Layout::read(self.encoding, bytes) else { return self.undecodable() };
        let envelope = Envelope::with_layout(layout, bytes);
        self.carried_data = true;
        if let Some(alert) = self.signals.inspect(&envelope, self.now) {
            self.reader.monitor.borrow_mut().signal(alert, self.now);
        }
        // V2 servers select for us.
        if self.encoding == Encoding::V1 && !self.reader.plan.selection.admits(&envelope) {
            return;
        }
        #[cfg(feature = "names")]
        if self.reader.plan.tuning.lookup_names
            && self.reader.names.complete(&envelope, self.now, &mut self.named)
        {
            let named = std::mem::take(&mut self.named);
            match Layout::read(self.encoding, &named) {
                Ok(layout) => self.store(layout, &named),
                Err(_) => self.store(layout, bytes),
            }
            self.named = named;
            return;
        }
        self.store(layout, bytes);
    }

    pub fn undecodable(&mut self) {
        self.reader.buffer.counters.undecodable.fetch_add(1, Relaxed);
    }

    #[inline]
    fn store(&mut self, layout: Layout, bytes: &[u8]) {
        if !self.block.has_room(bytes.len()) {
            self.flush();
        }
        self.block.push(layout, bytes);
    }

    pub(super) fn flush(&mut self) {
        if self.block.len() > 0 {
            let pushed = self.reader.buffer.push(&mut self.block, self.now);
            self.reader.monitor.borrow_mut().pushed(&pushed);
            self.flushed_at = self.now;
        }
    }

    pub(super) fn flush_if_stale(&mut self) {
        if self.now - self.flushed_at >= MAX_WAIT {
            self.flush();
        }
    }

    pub(super) fn carried_data(&self) -> bool {
        self.carried_data
    }
}
