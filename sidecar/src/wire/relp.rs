//! RELP frames, `TXNR SP COMMAND SP LENGTH [SP DATA] LF`, for both roles.

use anyhow::{Result, bail, ensure};

use super::partial::{Frame, Partial};

/// The specification wraps to 1 after this. librelp cannot, so a client reconnects first.
pub const LAST_TXNR: u32 = 999_999_999;

/// Version 0 is the one that librelp speaks.
pub const OFFERS: &str =
    concat!("relp_version=0\nrelp_software=nozzle-sidecar,", env!("CARGO_PKG_VERSION"), "\ncommands=syslog");

const LONGEST_COMMAND: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Open,
    Syslog,
    Close,
    Response,
    ServerClose,
}

impl Command {
    const ALL: [Self; 5] = [Self::Syslog, Self::Response, Self::Open, Self::Close, Self::ServerClose];

    fn word(self) -> &'static [u8] {
        match self {
            Self::Open => b"open",
            Self::Syslog => b"syslog",
            Self::Close => b"close",
            Self::Response => b"rsp",
            Self::ServerClose => b"serverclose",
        }
    }
}

#[inline]
pub fn write(out: &mut Vec<u8>, txnr: u32, command: Command, data: &[u8]) {
    let mut number = itoa::Buffer::new();
    out.extend_from_slice(number.format(txnr).as_bytes());
    out.push(b' ');
    out.extend_from_slice(command.word());
    out.push(b' ');
    out.extend_from_slice(number.format(data.len()).as_bytes());
    if !data.is_empty() {
        out.push(b' ');
        out.extend_from_slice(data);
    }
    out.push(b'\n');
}

/// Whether a response's data says that the command succeeded.
pub fn is_ok(response: &[u8]) -> bool {
    matches!(response, [b'2', b'0', b'0'] | [b'2', b'0', b'0', b' ' | b'\n', ..])
}

/// Whether the offers of an `open`, or of its response, include the `syslog` command.
pub fn offers_syslog(data: &[u8]) -> bool {
    let mut commands = data.split(|&byte| byte == b'\n').filter_map(|offer| offer.strip_prefix(b"commands="));
    commands.any(|list| list.split(|&byte| byte == b',').any(|command| command == b"syslog"))
}

#[derive(Debug, Clone, Copy)]
enum State {
    Txnr,
    Command,
    Length(Command),
    Data(Command),
}

/// Splits one stream into frames. Data over the limit is cut. After an error the stream cannot be read further.
#[derive(Debug)]
pub struct Decoder {
    state: State,
    txnr: u32,
    /// The data's length, and then how much of it is still to come.
    length: u32,
    /// The size of the header field being read.
    field_size: usize,
    word: [u8; LONGEST_COMMAND],
    data: Partial,
}

impl Decoder {
    pub fn new(limit: usize) -> Self {
        let word = [0; LONGEST_COMMAND];
        Self { state: State::Txnr, txnr: 0, length: 0, field_size: 0, word, data: Partial::new(limit) }
    }

    pub fn feed(
        &mut self,
        mut input: &[u8],
        mut emit: impl FnMut(u32, Command, Frame<'_>) -> Result<()>,
    ) -> Result<()> {
        while let Some((&next, rest)) = input.split_first() {
            match (self.state, next) {
                (State::Data(command), _) => {
                    let left = self.length as usize;
                    let Some((last, [trailer, rest @ ..])) = input.split_at_checked(left) else {
                        self.length -= input.len() as u32;
                        self.data.extend(input);
                        return Ok(());
                    };
                    ensure!(*trailer == b'\n', "a RELP frame does not end where its length says");
                    let (txnr, limit, mut result) = (self.txnr, self.data.limit, Ok(()));
                    self.data.finish(last, |data| result = emit(txnr, command, Frame::within(data, limit)));
                    result?;
                    (self.txnr, self.length, input) = (0, 0, rest);
                    self.enter(State::Txnr);
                    continue;
                }
                (State::Txnr, b'0'..=b'9') if self.field_size < 9 => {
                    self.txnr = self.with_digit(self.txnr, next)
                }
                (State::Length(_), b'0'..=b'9') if self.field_size < 9 => {
                    self.length = self.with_digit(self.length, next);
                }
                (State::Command, b'a'..=b'z') if self.field_size < LONGEST_COMMAND => {
                    self.word[self.field_size] = next;
                    self.field_size += 1;
                }
                (State::Txnr, b' ') if self.field_size > 0 => self.enter(State::Command),
                (State::Command, b' ') => {
                    let word = &self.word[..self.field_size];
                    let Some(command) = Command::ALL.into_iter().find(|command| command.word() == word)
                    else {
                        bail!("`{}` is not a RELP command", word.escape_ascii());
                    };
                    self.enter(State::Length(command));
                }
                (State::Length(command), b' ') if self.field_size > 0 => self.enter(State::Data(command)),
                (State::Length(command), b'\n') if self.field_size > 0 && self.length == 0 => {
                    self.enter(State::Data(command));
                    continue; // The LF is the trailer.
                }
                _ => bail!(
                    "the peer does not speak RELP (it sent `{}`); check the port, and tcp:// or relp://",
                    next.escape_ascii()
                ),
            }
            input = rest;
        }
        Ok(())
    }

    fn with_digit(&mut self, number: u32, digit: u8) -> u32 {
        self.field_size += 1;
        number * 10 + u32::from(digit - b'0')
    }

    fn enter(&mut self, state: State) {
        (self.state, self.field_size) = (state, 0);
    }
}

/// The server's side of a session: it checks each frame and writes the reply, which the caller sends when it may.
#[derive(Debug, Default)]
pub struct Session {
    last_txnr: u32,
    open: bool,
    pub closed: bool,
}

impl Session {
    /// Says whether the frame is a message to keep.
    #[inline]
    pub fn answer(
        &mut self,
        txnr: u32,
        command: Command,
        data: &[u8],
        replies: &mut Vec<u8>,
    ) -> Result<bool> {
        let expected = self.last_txnr % LAST_TXNR + 1;
        ensure!(txnr == expected, "RELP frame {txnr} came where {expected} was due");
        self.last_txnr = txnr;
        let mut reply = |text: &[u8]| write(replies, txnr, Command::Response, text);
        match command {
            Command::Syslog if self.open => reply(b"200 OK"),
            Command::Syslog => reply(b"500 command disabled"),
            Command::Open if offers_syslog(data) => {
                reply(format!("200 OK\n{OFFERS}").as_bytes());
                self.open = true;
            }
            Command::Open => {
                reply(b"500 commands=syslog is required");
                self.closed = true;
            }
            Command::Close => {
                reply(b"");
                self.closed = true;
            }
            Command::Response | Command::ServerClose => {
                bail!("the client sent a command that only a server may")
            }
        }
        Ok(command == Command::Syslog && self.open)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn decode(input: &[u8], chunk: usize) -> Result<Vec<(u32, Command, Vec<u8>)>, String> {
        let (mut decoder, mut frames) = (Decoder::new(200), Vec::new());
        for chunk in input.chunks(chunk) {
            let keep = |txnr, command, frame: Frame<'_>| {
                frames.push((txnr, command, frame.bytes.to_vec()));
                Ok(())
            };
            decoder.feed(chunk, keep).map_err(|error| error.to_string())?;
        }
        Ok(frames)
    }

    fn replies(mut session: Session, input: &[u8]) -> Result<String> {
        let mut replies = Vec::new();
        for (txnr, command, data) in decode(input, 7).unwrap() {
            session.answer(txnr, command, &data, &mut replies)?;
        }
        Ok(String::from_utf8(replies)?)
    }

    #[test]
    fn a_session_needs_an_open_and_consecutive_numbers() {
        let open = |last_txnr| Session { last_txnr, open: true, closed: false };
        assert_eq!(
            replies(Session::default(), b"1 syslog 1 a\n").unwrap(),
            "1 rsp 20 500 command disabled\n"
        );
        assert_eq!(replies(open(1), b"2 syslog 0\n3 close 0\n").unwrap(), "2 rsp 6 200 OK\n3 rsp 0\n");
        assert_eq!(replies(open(LAST_TXNR), b"1 syslog 1 a\n").unwrap(), "1 rsp 6 200 OK\n");
        assert!(replies(open(1), b"3 syslog 1 a\n").is_err());
    }

    #[test]
    fn plain_syslog_is_refused_with_a_hint() {
        assert!(decode(b"<14>hello\n", 99).unwrap_err().contains("tcp://"));
        assert!(decode(b"1 syslog 1 ab\n", 99).is_err());
    }

    #[test]
    #[ignore = "reads the recorded rsyslog session in ../shared"]
    fn answers_rsyslog_as_rsyslog_does() {
        let capture = |name| {
            std::fs::read(format!("{}/../../shared/captures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        let ours =
            decode(replies(Session::default(), &capture("relp-client.bin")).unwrap().as_bytes(), 5).unwrap();
        let theirs = decode(&capture("relp-server.bin"), 5).unwrap();
        assert!([&ours, &theirs].iter().all(|frames| is_ok(&frames[0].2) && offers_syslog(&frames[0].2)));
        assert_eq!(ours[1..], theirs[1..5]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn frames_come_back_unchanged(
            frames in prop::collection::vec((0..=LAST_TXNR, 0..5usize, prop::collection::vec(any::<u8>(), 0..40)), 0..9),
            chunk in 1..60usize,
        ) {
            let frames: Vec<_> = frames.into_iter().map(|(txnr, command, data)| (txnr, Command::ALL[command], data)).collect();
            let mut stream = Vec::new();
            frames.iter().for_each(|(txnr, command, data)| write(&mut stream, *txnr, *command, data));
            prop_assert_eq!(decode(&stream, chunk), Ok(frames));
        }

        #[test]
        fn noise_gives_one_result_however_it_arrives(input in "([0-9]{0,10} (rsp|x)? [0-9]{0,2} ?.{0,9}\n?){0,4}", chunk in 1..9usize) {
            prop_assert_eq!(decode(input.as_bytes(), chunk), decode(input.as_bytes(), usize::MAX));
        }
    }
}
