//! A log as bytes: a header line, then one JSON line for each append.
//!
//! An append is one line, so a crash tears it whole. A line that breaks off is passed over, and
//! the numbering of the lines tells such a remnant from a line that was lost. All else is damage.

use bytes::Bytes;
use chrono::{DateTime, SubsecRound, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::log::LogError;
use super::name::random_id;

const VERSION: u64 = 1;
/// Enough of a line's end to hold its random id.
const SEAM_BYTES: usize = 48;

/// What a log's events add up to: a session, or a workflow.
pub trait Fold: Default {
    type Name: Clone + Eq + std::hash::Hash;
    type Event: Serialize + DeserializeOwned;
    /// The header's key for the version.
    const FORMAT: &str;

    /// `None` if the event refers to something that the log does not hold.
    fn apply(&mut self, event: Self::Event, at: DateTime<Utc>) -> Option<()>;

    /// Told of each heartbeat.
    fn beat(&mut self, _at: DateTime<Utc>) {}

    /// Told after each read or write.
    fn measure(&mut self, _extent: &Extent) {}
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Random, from the header. Empty while there is no log.
    pub generation: String,
    pub lines: u64,
    pub events: u64,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Line<E> {
    n: u64,
    at: DateTime<Utc>,
    /// None in a heartbeat.
    events: Vec<E>,
    /// Lets a writer whose reply was lost find its own line. Last, so that it is in the seam.
    id: String,
}

/// A fold, and how far into its log it has been folded.
#[derive(Debug, Default)]
pub(super) struct Replica<F> {
    pub state: F,
    pub extent: Extent,
    /// The end of the last whole line. An unfinished one may follow, and is read again next time.
    folded: u64,
    /// The bytes just before `folded`. Finding them again proves that it is still the same log.
    seam: Vec<u8>,
    /// The log does not end in a newline.
    ragged: bool,
}

/// An append, ready to be written.
pub(super) struct Pending<E> {
    pub bytes: Bytes,
    /// For the header, if this append holds it.
    generation: Option<String>,
    line: Line<E>,
}

impl<E> Pending<E> {
    pub fn id(&self) -> &str {
        &self.line.id
    }
}

impl<F: Fold> Replica<F> {
    fn exists(&self) -> bool {
        !self.extent.generation.is_empty()
    }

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
        self.extent.bytes = start + tail.len() as u64;
        self.mark(start, &tail[..end]);
        self.ragged = tail.last().is_some_and(|&byte| byte != b'\n');
        self.state.measure(&self.extent);
        Ok(found)
    }

    /// The line's id, or `None` for the remnant of a torn line.
    fn fold_line(&mut self, text: &[u8]) -> Result<Option<String>, LogError> {
        if self.exists() {
            return parse(text, self.extent.lines + 1)?.map(|line| self.apply(line)).transpose();
        }
        let Some(header) = parse::<Value>(text, 0)? else { return Ok(None) };
        match (header[F::FORMAT].as_u64(), header["generation"].as_str()) {
            (Some(..=VERSION), Some(generation)) => {
                generation.clone_into(&mut self.extent.generation)
            }
            (Some(_), _) => {
                return Err(LogError::Unreadable("it was written by a newer release".into()));
            }
            (None, _) => {
                return Err(LogError::Unreadable("its first line is damaged or missing".into()));
            }
        }
        Ok(Some(self.extent.generation.clone()))
    }

    fn apply(&mut self, line: Line<F::Event>) -> Result<String, LogError> {
        let expected = self.extent.lines + 1;
        if line.n != expected {
            return Err(damaged(expected));
        }
        self.extent.lines = expected;
        if line.events.is_empty() {
            self.state.beat(line.at);
        }
        for event in line.events {
            self.extent.events += 1;
            self.state.apply(event, line.at).ok_or_else(|| damaged(expected))?;
        }
        Ok(line.id)
    }

    pub fn encode(&self, events: Vec<F::Event>) -> Result<Pending<F::Event>, LogError> {
        let generation = (!self.exists()).then(random_id);
        let at = Utc::now().trunc_subsecs(3);
        let line = Line { n: self.extent.lines + 1, at, events, id: random_id() };
        let mut bytes = Vec::with_capacity(512);
        if self.ragged {
            bytes.push(b'\n');
        }
        if let Some(generation) = &generation {
            write_line(&mut bytes, &json!({F::FORMAT: VERSION, "generation": generation}))?;
        }
        write_line(&mut bytes, &line)?;
        Ok(Pending { bytes: bytes.into(), generation, line })
    }

    /// Takes in an append that the store has acknowledged.
    pub fn appended(&mut self, pending: Pending<F::Event>) -> Result<(), LogError> {
        if let Some(generation) = pending.generation {
            self.extent.generation = generation;
        }
        self.apply(pending.line)?;
        self.mark(self.extent.bytes, &pending.bytes);
        (self.extent.bytes, self.ragged) = (self.folded, false);
        self.state.measure(&self.extent);
        Ok(())
    }

    fn mark(&mut self, start: u64, folded: &[u8]) {
        self.folded = start + folded.len() as u64;
        self.seam.clear();
        self.seam.extend(&folded[folded.len().saturating_sub(SEAM_BYTES)..]);
    }
}

/// `None` for the remnant of a torn line. To pass over anything else could lose a turn.
fn parse<T: DeserializeOwned>(text: &[u8], entry: u64) -> Result<Option<T>, LogError> {
    if let Ok(value) = serde_json::from_slice(text) {
        return Ok(Some(value));
    }
    // The next writer ends a remnant with a newline, and a power cut may leave zeros.
    let end = text.iter().rposition(|byte| !b"\r\n\0".contains(byte)).map_or(0, |last| last + 1);
    match serde_json::from_slice::<Value>(&text[..end]) {
        Err(error) if error.is_eof() => Ok(None),
        Ok(_) => {
            Err(LogError::Unreadable("it holds an entry that this release does not know".into()))
        }
        Err(_) => Err(damaged(entry)),
    }
}

fn damaged(entry: u64) -> LogError {
    LogError::Unreadable(format!("entry {entry} is damaged or missing"))
}

fn write_line(bytes: &mut Vec<u8>, value: &impl Serialize) -> Result<(), LogError> {
    serde_json::to_writer(&mut *bytes, value)
        .map_err(|error| LogError::Unreadable(error.to_string()))?;
    bytes.push(b'\n');
    Ok(())
}
