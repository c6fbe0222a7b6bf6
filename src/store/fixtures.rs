//! The real stores, ready for a test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::{Location, Store};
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

/// Runs one suite over files, then over append blobs.
pub async fn on_both_stores(suite: impl AsyncFn(Arc<dyn Store>)) {
    let (folder, azurite) = (tempfile::tempdir().unwrap(), Azurite::start());
    for connection in ["", &azurite.connection_string] {
        let settings = Settings::from_iter([("AzureWebJobsStorage", connection)]);
        let identities = Arc::new(Identities::new(&settings, Net::default()));
        suite(Location::from_settings(&settings, folder.path()).unwrap().open(&identities)).await;
    }
}
