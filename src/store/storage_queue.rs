//! A queue of an Azure Storage account. It is created when the first message is sent.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use azure_core::http::headers::HeaderName;
use azure_storage_queue::models::{
    QueueClientReceiveMessagesOptions, QueueClientSendMessageOptions, QueueMessage,
};
use azure_storage_queue::{QueueClient, QueueClientOptions};

use super::sdk::{describe, has_code, patiently, utc};
use super::{Message, Queue, StoreError};
use crate::azure::{Identities, Service, StorageAccount};

const MAX_BATCH: usize = 32;
const NEVER_EXPIRES: i32 = -1;

pub struct StorageQueue {
    account: StorageAccount,
    name: String,
    identities: Arc<Identities>,
    client: OnceLock<Result<QueueClient, String>>,
}

impl StorageQueue {
    pub fn new(account: StorageAccount, name: String, identities: Arc<Identities>) -> Self {
        Self { account, name, identities, client: OnceLock::new() }
    }

    fn client(&self) -> Result<&QueueClient, StoreError> {
        let connect = || {
            let to = self.account.connect(Service::Queue, &self.name, &self.identities)?;
            let options = QueueClientOptions { client_options: to.options, ..Default::default() };
            QueueClient::new(to.url, to.credential, Some(options)).map_err(|error| describe(&error))
        };
        self.client
            .get_or_init(connect)
            .as_ref()
            .map_err(|why| StoreError::Unavailable(why.clone()))
    }
}

fn seconds(time: Duration) -> i32 {
    time.as_secs().try_into().unwrap_or(i32::MAX)
}

/// The message was deleted, or has since been delivered to someone else.
fn is_no_longer_ours<T>(reply: &azure_core::Result<T>) -> bool {
    has_code(reply, "MessageNotFound") || has_code(reply, "PopReceiptMismatch")
}

#[async_trait]
impl Queue for StorageQueue {
    async fn send(&self, text: &str, delay: Duration) -> Result<(), StoreError> {
        let client = self.client()?;
        let send = || {
            patiently(async {
                let options = QueueClientSendMessageOptions {
                    visibility_timeout: Some(seconds(delay)),
                    message_time_to_live: Some(NEVER_EXPIRES),
                    ..Default::default()
                };
                client
                    .send_message(
                        QueueMessage { message_text: Some(text.to_owned()) }.try_into()?,
                        Some(options),
                    )
                    .await
            })
        };
        let mut sent = send().await;
        if has_code(&sent, "QueueNotFound") {
            patiently(client.create(None)).await?;
            sent = send().await;
        }
        Ok(sent.map(drop)?)
    }

    async fn receive(
        &self,
        limit: usize,
        hidden_for: Duration,
    ) -> Result<Vec<Message>, StoreError> {
        let options = QueueClientReceiveMessagesOptions {
            number_of_messages: limit.min(MAX_BATCH).try_into().ok(),
            visibility_timeout: Some(seconds(hidden_for)),
            ..Default::default()
        };
        let received = patiently(self.client()?.receive_messages(Some(options))).await;
        if has_code(&received, "QueueNotFound") {
            return Ok(Vec::new());
        }
        let messages = received?.into_model()?.items.into_iter().flatten().map(|message| Message {
            id: message.message_id.unwrap_or_default(),
            text: message.message_text.unwrap_or_default(),
            dequeue_count: message.dequeue_count.unwrap_or(1).unsigned_abs(),
            receipt: message.pop_receipt.unwrap_or_default(),
            inserted_at: message.insertion_time.map(utc),
            expires_at: message.expiration_time.map(utc),
        });
        Ok(messages.collect())
    }

    async fn hide(&self, message: &mut Message, hidden_for: Duration) -> Result<(), StoreError> {
        let hidden =
            self.client()?.update_message(&message.id, &message.receipt, seconds(hidden_for), None);
        let reply = patiently(hidden).await;
        if is_no_longer_ours(&reply) {
            return Err(StoreError::Changed);
        }
        reply?
            .headers()
            .get_str(&HeaderName::from_static("x-ms-popreceipt"))?
            .clone_into(&mut message.receipt);
        Ok(())
    }

    async fn delete(&self, message: &Message) -> Result<(), StoreError> {
        let deleted =
            patiently(self.client()?.delete_message(&message.id, &message.receipt, None)).await;
        if is_no_longer_ours(&deleted) { Ok(()) } else { Ok(deleted.map(drop)?) }
    }
}
