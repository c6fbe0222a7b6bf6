//! Logs, small documents and queues, on files or in Azure Storage. Every write is conditional.

mod blobs;
mod documents;
mod file_queue;
mod files;
#[cfg(test)]
pub(crate) mod fixtures;
mod queue;
mod sdk;
mod storage_queue;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};

pub use blobs::BlobStore;
pub use files::FileStore;
pub use queue::{Message, Queue};
pub use storage_queue::StorageQueue;

use crate::azure::{Identities, StorageAccount};
use crate::settings::Settings;

/// The most that one block of an append blob holds on every version of the service.
pub const BLOCK_BYTES: usize = 4 * 1024 * 1024;

/// 32 random hex digits.
pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Stands for a log's whole content at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

#[derive(Debug)]
pub struct Tail {
    pub bytes: Bytes,
    pub version: Version,
    /// Since the last write, by the store's clock.
    pub silence: Duration,
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Opaque.
    pub next: Option<String>,
}

#[derive(Debug)]
pub struct Entry {
    /// Relative to the folder that was listed.
    pub name: String,
    pub modified: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The log is not as the caller last saw it: written to, deleted or made anew.
    #[error("the log was changed by another writer")]
    Changed,
    /// The text is safe to show. A write that ends so may still have happened.
    #[error("{0}")]
    Unavailable(String),
}

/// A name is `/`-separated segments of `A-Z a-z 0-9 . _ -`, none of them `.` or `..`.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes an empty log, or fails with [`StoreError::Changed`] if there is one.
    async fn create(&self, name: &str) -> Result<Version, StoreError>;

    /// The log from byte `from`, which is 0 or lies inside it; `None` if there is no such log.
    async fn read(&self, name: &str, from: u64) -> Result<Option<Tail>, StoreError>;

    /// Appends if the log is still at `expected`. A crash may leave only the start of `bytes`.
    async fn append(
        &self,
        name: &str,
        expected: &Version,
        bytes: Bytes,
    ) -> Result<Version, StoreError>;

    /// Writes a document whole, if it is at `expected`, or with `None` if there is none yet.
    async fn replace(
        &self,
        name: &str,
        expected: Option<&Version>,
        bytes: Bytes,
    ) -> Result<(), StoreError>;

    /// What lies at any depth in `folder`, in order of name, from a page's `next` on.
    async fn list(
        &self,
        folder: &str,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, StoreError>;

    /// Deletes the log or document, if `expected` is `None` or its version. A missing one is no error.
    async fn delete(&self, name: &str, expected: Option<&Version>) -> Result<(), StoreError>;
}

/// Where the settings say that sessions are kept.
#[derive(Clone, Debug)]
pub enum Location {
    Account { account: Box<StorageAccount>, container: String },
    Folder(std::path::PathBuf),
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "files in {}", folder.display()),
            Self::Account { container, .. } => {
                write!(f, "the blob container {container} of AzureWebJobsStorage")
            }
        }
    }
}

impl Location {
    pub fn from_settings(settings: &Settings, app_root: &Path) -> Result<Self, String> {
        if let Some(account) = StorageAccount::from_settings(settings, "AzureWebJobsStorage")? {
            let container = settings.get("AZURE_FUNCTIONS_AGENTS_SESSION_CONTAINER");
            let container = container.unwrap_or("azure-functions-agents").to_owned();
            return Ok(Self::Account { account: Box::new(account), container });
        }
        if settings.get("WEBSITE_SITE_NAME").is_some() {
            // An instance's disk is its own and vanishes with it, so files would lose turns.
            return Err("in Azure, sessions need a storage account: set AzureWebJobsStorage".into());
        }
        let folder = settings.get("AZURE_FUNCTIONS_AGENTS_SESSION_DIR").unwrap_or(".agenthost");
        Ok(Self::Folder(app_root.join(folder)))
    }

    pub fn queue(&self, name: &str, identities: &Arc<Identities>) -> Arc<dyn Queue> {
        match self {
            Self::Folder(root) => Arc::new(file_queue::FileQueue {
                root: root.clone(),
                folder: root.join("queues").join(name),
            }),
            Self::Account { account, .. } => Arc::new(StorageQueue::new(
                (**account).clone(),
                name.to_owned(),
                identities.clone(),
            )),
        }
    }

    pub fn open(&self, identities: &Arc<Identities>) -> Arc<dyn Store> {
        match self {
            Self::Folder(folder) => Arc::new(FileStore::new(folder.clone())),
            Self::Account { account, container } => {
                Arc::new(BlobStore::new((**account).clone(), container.clone(), identities.clone()))
            }
        }
    }
}
