//! A log as bytes: a header line, then one JSON line for each append.
//!
//! An append is one line, so a crash tears it whole. A line that does not parse is passed over,
//! and the numbering of the lines tells such a remnant from real damage.

use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::log::LogError;
use super::name::random_id;
use super::state::Session;

const VERSION: u32 = 1;
/// Enough of a line's end to hold its random id.
const SEAM_BYTES: usize = 48;

#[derive(Serialize, Deserialize)]
struct Header {
    agenthost_session: u32,
    generation: String,
}

#[derive(Serialize, Deserialize)]
struct Line {
    n: u64,
    at: DateTime<Utc>,
    /// None in a heartbeat.
    events: Vec<Event>,
    /// Lets a writer whose reply was lost find its own line. Last, so that it is in the seam.
    id: String,
}

/// A session, and how far into its log it has been folded.
#[derive(Debug, Default)]
pub(super) struct Replica {
    pub session: Session,
    /// The end of the last whole line. An unfinished one may follow, and is read again next time.
    folded: u64,
    /// The bytes just before `folded`. Finding them again proves that it is still the same log.
    seam: Vec<u8>,
    /// The log does not end in a newline.
    ragged: bool,
}

/// An append, ready to be written.
pub(super) struct Pending {
    pub bytes: Bytes,
    header: Option<Header>,
    line: Line,
}

impl Pending {
    pub fn id(&self) -> &str {
        &self.line.id
    }
}

impl Replica {
    /// Where the next read starts.
    pub fn read_from(&self) -> u64 {
        self.folded - self.seam.len() as u64
    }

    pub fn continues_in(&self, tail: &[u8]) -> bool {
        tail.starts_with(&self.seam)
    }

    /// Folds a tail that [continues](Self::continues_in) this replica, and says whether it held
    /// the line `wanted`.
    pub fn fold(&mut self, tail: &[u8], wanted: Option<&str>) -> Result<bool, LogError> {
        let start = self.read_from();
        let (mut end, mut found) = (self.seam.len(), false);
        for text in tail[self.seam.len()..].split_inclusive(|&byte| byte == b'\n') {
            let id = self.fold_line(text)?;
            if id.is_some() || text.ends_with(b"\n") {
                end += text.len();
            }
            found |= id.is_some() && id.as_deref() == wanted;
        }
        self.session.bytes = start + tail.len() as u64;
        self.mark(start, &tail[..end]);
        self.ragged = tail.last().is_some_and(|&byte| byte != b'\n');
        Ok(found)
    }

    /// The line's id, or `None` for the remnant of a torn line.
    fn fold_line(&mut self, text: &[u8]) -> Result<Option<String>, LogError> {
        if self.session.exists() {
            return parse(text)?.map(|line| self.apply(line)).transpose();
        }
        let Some(header) = parse::<Header>(text)? else { return Ok(None) };
        if header.agenthost_session > VERSION {
            return Err(LogError::Unreadable("it was written by a newer release".into()));
        }
        self.session.generation.clone_from(&header.generation);
        Ok(Some(header.generation))
    }

    fn apply(&mut self, line: Line) -> Result<String, LogError> {
        let expected = self.session.lines + 1;
        let damaged = || LogError::Unreadable(format!("entry {expected} is damaged or missing"));
        if line.n != expected {
            return Err(damaged());
        }
        self.session.lines = expected;
        for event in line.events {
            self.session.apply(event, line.at).ok_or_else(damaged)?;
        }
        Ok(line.id)
    }

    pub fn encode(&self, events: Vec<Event>) -> Result<Pending, LogError> {
        let header = (!self.session.exists())
            .then(|| Header { agenthost_session: VERSION, generation: random_id() });
        let at = Utc::now().trunc_subsecs(3);
        let line = Line { n: self.session.lines + 1, at, events, id: random_id() };
        let mut bytes = Vec::with_capacity(512);
        if self.ragged {
            bytes.push(b'\n');
        }
        if let Some(header) = &header {
            write_line(&mut bytes, header)?;
        }
        write_line(&mut bytes, &line)?;
        Ok(Pending { bytes: bytes.into(), header, line })
    }

    /// Takes in an append that the store has acknowledged.
    pub fn appended(&mut self, pending: Pending) -> Result<(), LogError> {
        if let Some(header) = pending.header {
            self.session.generation = header.generation;
        }
        self.apply(pending.line)?;
        self.mark(self.session.bytes, &pending.bytes);
        (self.session.bytes, self.ragged) = (self.folded, false);
        Ok(())
    }

    fn mark(&mut self, start: u64, folded: &[u8]) {
        self.folded = start + folded.len() as u64;
        self.seam.clear();
        self.seam.extend(&folded[folded.len().saturating_sub(SEAM_BYTES)..]);
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<Option<T>, LogError> {
    match serde_json::from_slice(text) {
        Ok(value) => Ok(Some(value)),
        // Whole JSON is no remnant, and to pass over it could lose a turn.
        Err(error)
            if error.is_data() && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok() =>
        {
            Err(LogError::Unreadable("it holds an entry that this release does not know".into()))
        }
        Err(_) => Ok(None),
    }
}

fn write_line(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<(), LogError> {
    serde_json::to_writer(&mut *bytes, value)
        .map_err(|error| LogError::Unreadable(error.to_string()))?;
    bytes.push(b'\n');
    Ok(())
}
