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
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::{Entry, Page, Store, StoreError, Tail, Version};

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
        let mut path = PathBuf::with_capacity(self.root.as_os_str().len() + name.len() + 1);
        path.push(&self.root);
        name.split('/').for_each(|segment| path.push(&*portable(segment)));
        path
    }

    /// The log and its length, with other writers locked out, if it is still at `expected`.
    async fn lock(&self, name: &str, expected: &Version) -> Result<(File, u64), StoreError> {
        let opened = File::options().read(true).write(true).open(self.path(name));
        let mut file = found(opened)?.ok_or(StoreError::Changed)?;
        lock(&file).await?;
        let facts = file.metadata()?;
        // Whoever held the lock may have deleted the file, which would still take a write.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&facts) == 0 {
            return Err(StoreError::Changed);
        }
        let is_current = version(&mut file, facts.len())? == *expected;
        is_current.then_some((file, facts.len())).ok_or(StoreError::Changed)
    }

    /// Held to replace or delete a file, whose own lock would go with it.
    async fn lock_names(&self) -> io::Result<File> {
        let path = self.root.join(".lock");
        let file = in_folders(&self.root, &path, || File::create(&path))?;
        lock(&file).await.map(|()| file)
    }
}

async fn lock(file: &File) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(1)).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Makes the file at `path` with `make`, and its folders first if they are missing.
fn in_folders<T>(
    root: &Path,
    path: &Path,
    mut make: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    match make() {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        made => return made,
    }
    let mut folders = fs::DirBuilder::new();
    // Conversations are private to whoever runs the app.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    let is_new = !root.exists();
    folders.recursive(true).create(path.parent().unwrap_or(root))?;
    if is_new {
        fs::write(root.join(".gitignore"), "*\n")?;
    }
    make()
}

/// A reader sees the old content or the new, never a part.
pub(super) fn write_whole(root: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    in_folders(root, path, || {
        let mut draft = tempfile::NamedTempFile::new_in(root)?;
        draft.write_all(bytes)?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    })
}

#[async_trait]
impl Store for FileStore {
    async fn create(&self, name: &str) -> Result<Version, StoreError> {
        let path = self.path(name);
        match in_folders(&self.root, &path, || File::create_new(&path)) {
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
        let (mut file, before) = self.lock(name, expected).await?;
        file.write_all(&bytes)?;
        let length = before + bytes.len() as u64;
        Ok(match bytes.last_chunk::<{ VERSION_BYTES as usize }>() {
            Some(end) => version_of(length, end),
            None => version(&mut file, length)?,
        })
    }

    async fn replace(
        &self,
        name: &str,
        expected: Option<&Version>,
        bytes: Bytes,
    ) -> Result<(), StoreError> {
        let _names = self.lock_names().await?;
        if self.read(name, 0).await?.map(|found| found.version).as_ref() != expected {
            return Err(StoreError::Changed);
        }
        Ok(write_whole(&self.root, &self.path(name), &bytes)?)
    }

    async fn list(
        &self,
        folder: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, StoreError> {
        let folder = self.path(folder);
        let mut files = Vec::new();
        for file in walkdir::WalkDir::new(&folder).min_depth(1) {
            let Some(file) =
                found(file.map_err(io::Error::from))?.filter(|file| file.file_type().is_file())
            else {
                continue;
            };
            let segments = file
                .path()
                .strip_prefix(&folder)
                .into_iter()
                .flatten()
                .filter_map(|segment| segment.to_str());
            let name = segments
                .filter_map(|segment| segment.rsplit('~').next())
                .collect::<Vec<_>>()
                .join("/");
            if cursor.is_none_or(|cursor| name.as_str() >= cursor) {
                files.push((name, file.into_path()));
            }
        }
        files.sort();
        let next = files.get(limit).map(|(name, _)| name.clone());
        let entries = files.into_iter().take(limit).filter_map(|(name, path)| {
            Some(Entry {
                name,
                modified: path.metadata().and_then(|facts| facts.modified()).ok()?.into(),
            })
        });
        Ok(Page { entries: entries.collect(), next })
    }

    async fn delete(&self, name: &str, expected: Option<&Version>) -> Result<(), StoreError> {
        let path = self.path(name);
        if !path.exists() {
            return Ok(());
        }
        let _names = self.lock_names().await?;
        let _file = match expected {
            Some(expected) => Some(self.lock(name, expected).await?),
            None => None,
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
    Version(format!("{length}:{}", BASE64_STANDARD.encode(end)))
}

pub(super) fn found<T>(result: io::Result<T>) -> Result<Option<T>, StoreError> {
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
