//! Small JSON values beside the logs: markers that find a session, and the app's shared values.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Entry, Store, StoreError, Version, random_id};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    agenthost_document: u32,
    value: T,
    /// Last and random, so that no two writes of a file have one version.
    id: String,
}

impl dyn Store {
    pub async fn get<T: DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<Option<(T, Version)>, StoreError> {
        let Some(found) = self.read(name, 0).await? else { return Ok(None) };
        match serde_json::from_slice::<Document<T>>(&found.bytes) {
            Ok(document) if document.agenthost_document <= VERSION => {
                Ok(Some((document.value, found.version)))
            }
            _ => Err(StoreError::Unavailable(
                "a stored record is damaged, or was written by a newer release".into(),
            )),
        }
    }

    /// False if the document was not at `expected`, or if it was and the reply was lost.
    pub async fn put(
        &self,
        name: &str,
        expected: Option<&Version>,
        value: impl Serialize,
    ) -> Result<bool, StoreError> {
        let document = Document { agenthost_document: VERSION, value, id: random_id() };
        let bytes = serde_json::to_vec(&document)
            .map_err(|error| StoreError::Unavailable(error.to_string()))?;
        match self.replace(name, expected, bytes.into()).await {
            Err(StoreError::Changed) => Ok(false),
            written => written.map(|()| true),
        }
    }

    pub async fn delete_folder(&self, folder: &str) -> Result<(), StoreError> {
        for entry in self.list_all(folder).await? {
            self.delete(&format!("{folder}/{}", entry.name), None).await?;
        }
        Ok(())
    }

    pub async fn list_all(&self, folder: &str) -> Result<Vec<Entry>, StoreError> {
        let (mut entries, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.list(folder, cursor.as_deref(), 1000).await?;
            entries.extend(page.entries);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(entries);
            }
        }
    }
}
