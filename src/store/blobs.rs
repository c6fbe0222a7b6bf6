//! Logs as Azure append blobs.

use std::future::Future;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use azure_core::error::ErrorKind;
use azure_core::http::headers::{ETAG, HeaderName, Headers};
use azure_core::http::{Etag, StatusCode};
use azure_core::time::parse_rfc7231;
use azure_storage_blob::models::{
    AppendBlobClientAppendBlockOptions, AppendBlobClientCreateOptions, BlobClientDeleteOptions,
    BlobClientDownloadOptions, HttpRange,
};
use azure_storage_blob::{BlobClient, BlobContainerClient, BlobContainerClientOptions};
use bytes::Bytes;

use super::{BLOCK_BYTES, Store, StoreError, Tail, Version};
use crate::azure::{Identities, Service, StorageAccount};
use crate::net::root_cause;

/// Past this, a call that has hung is given up, so that it cannot hold its session for ever.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct BlobStore {
    account: StorageAccount,
    container_name: String,
    identities: Arc<Identities>,
    container: OnceLock<Result<BlobContainerClient, String>>,
}

impl BlobStore {
    pub fn new(
        account: StorageAccount,
        container_name: String,
        identities: Arc<Identities>,
    ) -> Self {
        Self { account, container_name, identities, container: OnceLock::new() }
    }

    fn container(&self) -> Result<&BlobContainerClient, StoreError> {
        let connect = || {
            let to = self.account.connect(Service::Blob, &self.container_name, &self.identities)?;
            let options =
                BlobContainerClientOptions { client_options: to.options, ..Default::default() };
            BlobContainerClient::new(to.url, to.credential, Some(options))
                .map_err(|error| describe(&error))
        };
        self.container
            .get_or_init(connect)
            .as_ref()
            .map_err(|why| StoreError::Unavailable(why.clone()))
    }

    fn blob(&self, name: &str) -> Result<BlobClient, StoreError> {
        Ok(self.container()?.blob_client(name))
    }
}

#[async_trait]
impl Store for BlobStore {
    async fn create(&self, name: &str) -> Result<Version, StoreError> {
        let blob = self.blob(name)?.append_blob_client();
        let create = || {
            let if_none_match = Some(Etag::from("*"));
            let options = AppendBlobClientCreateOptions { if_none_match, ..Default::default() };
            patiently(blob.create(Some(options)))
        };
        let mut created = create().await;
        if has_code(&created, "ContainerNotFound") {
            let container = patiently(self.container()?.create(None)).await;
            if !has_code(&container, "ContainerAlreadyExists") {
                container.map_err(|error| StoreError::Unavailable(describe(&error)))?;
            }
            created = create().await;
        }
        if has_code(&created, "BlobAlreadyExists") {
            return Err(StoreError::Changed);
        }
        version(created?.headers())
    }

    async fn read(&self, name: &str, from: u64) -> Result<Option<Tail>, StoreError> {
        let blob = self.blob(name)?;
        let range = (from > 0).then(|| HttpRange::from_offset(from));
        let download = async {
            let found = blob
                .download(Some(BlobClientDownloadOptions { range, ..Default::default() }))
                .await?;
            Ok((found.headers, found.body.collect().await?))
        };
        match patiently(download).await {
            Err(error) if error.http_status() == Some(StatusCode::NotFound) => Ok(None),
            other => {
                let (headers, bytes) = other?;
                Ok(Some(Tail { bytes, version: version(&headers)?, silence: silence(&headers) }))
            }
        }
    }

    async fn append(
        &self,
        name: &str,
        expected: &Version,
        mut bytes: Bytes,
    ) -> Result<Version, StoreError> {
        let blob = self.blob(name)?.append_blob_client();
        let mut current = expected.clone();
        while !bytes.is_empty() {
            let block = bytes.split_to(bytes.len().min(BLOCK_BYTES));
            let length = block.len() as u64;
            let if_match = Some(Etag::from(current.0));
            let options = AppendBlobClientAppendBlockOptions { if_match, ..Default::default() };
            let appended = patiently(blob.append_block(block.into(), length, Some(options))).await;
            if has_code(&appended, "BlobNotFound") || has_code(&appended, "ContainerNotFound") {
                return Err(StoreError::Changed);
            }
            current = version(appended?.headers())?;
        }
        Ok(current)
    }

    async fn delete(&self, name: &str, expected: Option<&Version>) -> Result<(), StoreError> {
        let if_match = expected.map(|version| Etag::from(version.0.as_str()));
        let options = BlobClientDeleteOptions { if_match, ..Default::default() };
        match patiently(self.blob(name)?.delete(Some(options))).await {
            Err(error) if error.http_status() != Some(StatusCode::NotFound) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

pub(super) async fn patiently<T>(
    call: impl Future<Output = azure_core::Result<T>>,
) -> azure_core::Result<T> {
    let late = |_| Err(azure_core::Error::with_message(ErrorKind::Io, "no answer in 30 s"));
    // Boxed, because the SDK's futures are large and every run would carry them.
    tokio::time::timeout(PATIENCE, Box::pin(call)).await.unwrap_or_else(late)
}

pub(super) fn has_code<T>(result: &azure_core::Result<T>, code: &str) -> bool {
    let kind = result.as_ref().err().map(azure_core::Error::kind);
    matches!(kind, Some(ErrorKind::HttpResponse { error_code: Some(found), .. }) if found == code)
}

fn version(headers: &Headers) -> Result<Version, StoreError> {
    Ok(Version(headers.get_str(&ETAG)?.to_owned()))
}

fn silence(headers: &Headers) -> Duration {
    let time = |name| parse_rfc7231(headers.get_optional_str(&HeaderName::from_static(name))?).ok();
    let times = time("date").zip(time("last-modified"));
    times.and_then(|(now, written)| (now - written).try_into().ok()).unwrap_or_default()
}

impl From<azure_core::Error> for StoreError {
    fn from(error: azure_core::Error) -> Self {
        match error.http_status() {
            Some(StatusCode::PreconditionFailed | StatusCode::RequestedRangeNotSatisfiable) => {
                Self::Changed
            }
            _ => Self::Unavailable(describe(&error)),
        }
    }
}

/// Never the SDK's own text, which may quote a URL with its signature.
pub(super) fn describe(error: &azure_core::Error) -> String {
    match error.kind() {
        ErrorKind::HttpResponse { status, error_code, .. } => {
            format!(
                "the storage account answered {status} {}",
                error_code.as_deref().unwrap_or_default()
            )
        }
        ErrorKind::Credential => {
            tracing::error!(cause = ?error.to_string(), "no token for the storage account");
            "there is no token for the storage account; the log says why".into()
        }
        _ => format!("the storage account cannot be reached: {}", root_cause(error)),
    }
}
