//! The RELP client: many frames on their way, and only a 200 is delivery.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::BoxFuture;

use super::{
    Cause, Failure, Link, Outcome,
    duplex::{Duplex, Event},
};
use crate::{
    format::Lines,
    net::Stream,
    wire::relp::{self, Command, Decoder},
};

/// Unanswered frames beyond which no more are sent: 300,000 a second over a round trip of 50 ms.
const WINDOW: u32 = 16_384;

/// Leaves room for the lines of one more `submit`.
const RECONNECT_AT: u32 = relp::LAST_TXNR - 50_000_000;

const LONGEST_RESPONSE: usize = 1024;

pub struct Relp {
    duplex: Duplex,
    decoder: Decoder,
    answers: Answers,
}

/// Puts responses, which may come in any order, back in the order of their frames.
#[derive(Default)]
struct Answers {
    sent: u32,
    /// Frames up to this one have had their outcome reported.
    reported: u32,
    /// The frames after those, up to this one, were accepted.
    accepted: u32,
    /// Responses that do not extend that run.
    others: BTreeMap<u32, Vec<u8>>,
}

impl Answers {
    #[inline]
    fn record(&mut self, txnr: u32, response: &[u8]) -> Result<()> {
        ensure!(
            self.accepted < txnr && txnr <= self.sent,
            "the peer answered RELP frame {txnr}, which is not open"
        );
        // The response to `open` is kept for its offers.
        if txnr == self.accepted + 1 && txnr > 1 && relp::is_ok(response) {
            self.accepted = txnr;
        } else {
            self.others.insert(txnr, response.to_vec());
        }
        Ok(())
    }

    fn next_outcome(&mut self) -> Option<Outcome> {
        while self.others.get(&(self.accepted + 1)).is_some_and(|response| relp::is_ok(response)) {
            self.accepted += 1;
            self.others.remove(&self.accepted);
        }
        if self.accepted > self.reported {
            let lines = self.accepted - std::mem::replace(&mut self.reported, self.accepted);
            return Some(Outcome::Accepted(lines as usize));
        }
        let why = String::from_utf8_lossy(&self.take_next()?).into_owned();
        Some(Outcome::Refused { lines: 1, why })
    }

    fn take_next(&mut self) -> Option<Vec<u8>> {
        let response = self.others.remove(&(self.accepted + 1))?;
        self.accepted += 1;
        self.reported = self.accepted;
        Some(response)
    }
}

impl Relp {
    pub async fn open(stream: Stream) -> Result<Self> {
        let duplex = Duplex::new(stream, 64 * 1024);
        let mut link = Self { duplex, decoder: Decoder::new(LONGEST_RESPONSE), answers: Answers::default() };
        link.send(Command::Open, relp::OFFERS.as_bytes());
        let response = loop {
            if let Some(response) = link.answers.take_next() {
                break response;
            }
            link.exchange().await.context("no RELP session was opened")?;
        };
        let accepted = relp::is_ok(&response) && relp::offers_syslog(&response);
        ensure!(accepted, "the peer refused the RELP session: {}", String::from_utf8_lossy(&response));
        Ok(link)
    }

    #[inline]
    fn send(&mut self, command: Command, data: &[u8]) {
        self.answers.sent += 1;
        relp::write(&mut self.duplex.outgoing, self.answers.sent, command, data);
    }

    /// Waits for one read, or for the end of the writing.
    async fn exchange(&mut self) -> Result<()> {
        match self.duplex.next().await? {
            Event::Flushed => Ok(()),
            Event::Read([]) => bail!("the peer closed the connection"),
            Event::Read(bytes) => self.decoder.feed(bytes, |txnr, command, frame| match command {
                Command::Response => self.answers.record(txnr, frame.bytes),
                // The end of the stream follows, and responses before it still count.
                Command::ServerClose => Ok(()),
                _ => bail!("the peer sent a command that only a RELP client may"),
            }),
        }
    }

    fn is_idle(&self) -> bool {
        self.answers.reported == self.answers.sent
    }
}

impl Link for Relp {
    fn has_room(&self) -> bool {
        let Answers { sent, reported, .. } = self.answers;
        self.duplex.outgoing.is_empty() && sent - reported < WINDOW && sent < RECONNECT_AT
    }

    fn submit(&mut self, lines: &Lines) {
        lines.iter().for_each(|line| self.send(Command::Syslog, line));
    }

    fn progress(&mut self) -> BoxFuture<'_, Result<Outcome, Failure>> {
        Box::pin(async {
            if let Some(outcome) = self.answers.next_outcome() {
                return Ok(outcome);
            }
            if self.is_idle() && self.answers.sent >= RECONNECT_AT {
                return Err(Cause::Closed.because(anyhow!("the session's frame numbers are used up")));
            }
            let cause = if self.is_idle() { Cause::Closed } else { Cause::Broke };
            self.exchange().await.map_err(|error| cause.because(error))?;
            Ok(self.answers.next_outcome().unwrap_or(Outcome::Accepted(0)))
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.send(Command::Close, b"");
            // Every message has had its answer, so how the goodbye goes does not matter.
            while self.exchange().await.is_ok() && self.answers.next_outcome().is_none() {}
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_in_any_order_give_outcomes_in_order() {
        let mut answers = Answers { sent: 6, reported: 1, accepted: 1, ..Answers::default() };
        for (txnr, response) in [(3, "200 OK"), (5, "200 OK"), (4, "500 no"), (2, "200 OK")] {
            answers.record(txnr, response.as_bytes()).unwrap();
        }
        let outcomes: Vec<_> =
            std::iter::from_fn(|| answers.next_outcome()).map(|o| format!("{o:?}")).collect();
        assert_eq!(outcomes, ["Accepted(2)", r#"Refused { lines: 1, why: "500 no" }"#, "Accepted(1)"]);
        assert!(answers.record(7, b"200 OK").is_err());
    }
}
