//! Logs as files, for a laptop. They survive `kill -9`, but are not synced to disk on each write.
//!
//! The calls are made on the async threads: each takes microseconds in the page cache, less than
//! a hop to the blocking pool would.

use std::borrow::Cow;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{Store, StoreError, Tail, Version};

/// A version is the length and this much of the end. Every append ends in a random id, so a log
/// that was deleted and grew back to the same length still differs.
const VERSION_BYTES: u64 = 48;

pub struct FileStore {
    root: PathBuf,
}

impl FileStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn path(&self, name: &str) -> PathBuf {
        let mut path = self.root.clone();
        name.split('/').for_each(|segment| path.push(&*portable(segment)));
        path
    }

    /// Opens the log with other writers locked out, if it is still at `expected`.
    async fn lock(&self, name: &str, expected: &Version) -> Result<File, StoreError> {
        let opened = File::options().read(true).write(true).open(self.path(name));
        let mut file = found(opened)?.ok_or(StoreError::Changed)?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(1)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let length = file.metadata()?.len();
        if version(&mut file, length)? == *expected { Ok(file) } else { Err(StoreError::Changed) }
    }

    fn make_folders(&self, path: &Path) -> io::Result<()> {
        let mut folders = fs::DirBuilder::new();
        // Conversations are private to whoever runs the app.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        let is_new = !self.root.exists();
        folders.recursive(true).create(path.parent().unwrap_or(&self.root))?;
        if is_new {
            fs::write(self.root.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for FileStore {
    async fn create(&self, name: &str) -> Result<Version, StoreError> {
        let path = self.path(name);
        let created = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.make_folders(&path)?;
                File::create_new(&path)
            }
            other => other,
        };
        match created {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(StoreError::Changed),
            other => Ok(other.map(|_| version_of(0, &[]))?),
        }
    }

    async fn read(&self, name: &str, from: u64) -> Result<Option<Tail>, StoreError> {
        let Some(mut file) = found(File::open(self.path(name)))? else { return Ok(None) };
        let facts = file.metadata()?;
        if from > 0 && from >= facts.len() {
            return Err(StoreError::Changed);
        }
        let bytes = read_range(&mut file, from, facts.len())?.into();
        let silence = facts.modified()?.elapsed().unwrap_or_default();
        Ok(Some(Tail { bytes, version: version(&mut file, facts.len())?, silence }))
    }

    async fn append(
        &self,
        name: &str,
        expected: &Version,
        bytes: Bytes,
    ) -> Result<Version, StoreError> {
        // Checking the version leaves the file's position at its end.
        let mut file = self.lock(name, expected).await?;
        file.write_all(&bytes)?;
        let length = file.stream_position()?;
        Ok(version(&mut file, length)?)
    }

    async fn delete(&self, name: &str, expected: Option<&Version>) -> Result<(), StoreError> {
        let path = self.path(name);
        let _locked = match expected {
            Some(expected) if path.exists() => Some(self.lock(name, expected).await?),
            _ => None,
        };
        found(fs::remove_file(path)).map(drop)
    }
}

fn read_range(file: &mut File, from: u64, to: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(to - from).map_err(io::Error::other)?];
    file.seek(SeekFrom::Start(from))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn version(file: &mut File, length: u64) -> io::Result<Version> {
    Ok(version_of(length, &read_range(file, length.saturating_sub(VERSION_BYTES), length)?))
}

fn version_of(length: u64, end: &[u8]) -> Version {
    Version(format!("{length}:{}", hex::encode(end)))
}

fn found<T>(result: io::Result<T>) -> Result<Option<T>, StoreError> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(format!("the session folder cannot be used: {error}"))
    }
}

/// Keeps names apart on file systems that ignore case, and clear of Windows's device names.
fn portable(segment: &str) -> Cow<'_, str> {
    let stem = segment.split('.').next().unwrap_or_default();
    let device = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_reserved =
        ["", "con", "prn", "aux", "nul", "com", "lpt"].contains(&device) && stem.len() < 5;
    if is_reserved || segment.bytes().any(|byte| byte.is_ascii_uppercase()) {
        format!("{}~{segment}", hex::encode(&Sha256::digest(segment)[..8])).into()
    } else {
        segment.into()
    }
}
