//! The real stores, ready for a test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{FileStore, Location, Store};
use crate::azure::Identities;
use crate::net::Net;
use crate::settings::Settings;

/// Azurite on ports of its own choosing, ended on drop.
pub struct Azurite {
    process: Child,
    pub connection_string: String,
}

impl Azurite {
    pub fn start() -> Self {
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node_modules/.bin/azurite");
        let mut command = Command::new(program);
        command.args([
            "--disableTelemetry",
            "--skipApiVersionCheck",
            "--inMemoryPersistence",
            "--silent",
        ]);
        for service in ["blob", "queue", "table"] {
            command.args([
                &format!("--{service}Host"),
                "127.0.0.1",
                &format!("--{service}Port"),
                "0",
            ]);
        }
        let mut process =
            command.stdout(Stdio::piped()).spawn().expect("scripts/test installs Azurite");
        let lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let mut urls = lines
            .filter_map(|line| Some(line.split_once("successfully listening at ")?.1.to_owned()));
        let [blob, queue, _table] = [(); 3].map(|()| urls.next().unwrap());
        let connection_string = format!(
            "UseDevelopmentStorage=true;BlobEndpoint={blob}/devstoreaccount1;QueueEndpoint={queue}/devstoreaccount1"
        );
        Self { process, connection_string }
    }
}

impl Drop for Azurite {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// Runs one suite over a folder, then over a storage account.
pub async fn in_both_locations(suite: impl AsyncFn(Location, Arc<Identities>)) {
    let (folder, azurite) = (tempfile::tempdir().unwrap(), Azurite::start());
    for connection in ["", &azurite.connection_string] {
        let settings = Settings::from_iter([("AzureWebJobsStorage", connection)]);
        let identities = Arc::new(Identities::new(&settings, Net::default()));
        suite(Location::from_settings(&settings, folder.path()).unwrap(), identities).await;
    }
}

/// Runs one suite over files, then over append blobs.
pub async fn on_both_stores(suite: impl AsyncFn(Arc<dyn Store>)) {
    in_both_locations(async |location, identities| suite(location.open(&identities)).await).await;
}

/// A document of `tests/samples`, opened as a `T` and written out again: a lost field shows.
pub async fn reopened<T: Serialize + DeserializeOwned>(name: &str) -> Value {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");
    let store: Arc<dyn Store> = Arc::new(FileStore::new(samples.into()));
    let (value, _) = store.get::<T>(name).await.unwrap().unwrap();
    serde_json::json!(value)
}
