//! Polls a queue as the Functions host does: a failed message comes again, and at last is set aside.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::azure::Identities;
use crate::run::Runtime;
use crate::store::{Location, Message, Queue, StoreError};

const AT_ONCE: usize = 32;
/// Renewed while a message is worked on, so this is how long one stays hidden after a crash.
const HIDDEN_FOR: Duration = Duration::from_secs(24);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_WHILE_DOWN: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn poll_work(
    runtime: Arc<Runtime>,
    name: String,
    location: Location,
    identities: Arc<Identities>,
) {
    let (queue, poison) = (
        location.queue(&name, &identities),
        location.queue(&format!("{name}-poison"), &identities),
    );
    let poller =
        Poller { name, queue, poison, max_deliveries: 5, retry_after: Duration::from_secs(5) };
    let handle = |message: Message| {
        let runtime = runtime.clone();
        async move {
            let result = runtime.work_on(message.text.as_bytes()).await;
            result
                .inspect_err(|error| {
                    tracing::error!(id = message.id, "a message of the work queue failed: {error}")
                })
                .is_ok()
        }
    };
    poller.run(handle).await;
}

pub struct Poller {
    pub name: String,
    pub queue: Arc<dyn Queue>,
    /// Where a message goes once its deliveries have run out.
    pub poison: Arc<dyn Queue>,
    pub max_deliveries: u64,
    pub retry_after: Duration,
}

impl Poller {
    /// Never returns. `handle` says whether a message is done with.
    pub async fn run<F>(self, handle: impl Fn(Message) -> F)
    where
        F: Future<Output = bool> + Send + 'static,
    {
        let (poller, mut deliveries) = (Arc::new(self), JoinSet::new());
        let (mut pause, mut was_down) = (SHORTEST_PAUSE, false);
        loop {
            while deliveries.try_join_next().is_some() {}
            if deliveries.len() == AT_ONCE {
                deliveries.join_next().await;
            }
            let received = poller.queue.receive(AT_ONCE - deliveries.len(), HIDDEN_FOR).await;
            if let (Err(error), false) = (&received, was_down) {
                tracing::warn!(queue = poller.name, "the queue cannot be read: {error}");
            }
            was_down = received.is_err();
            pause = match &received {
                Ok(messages) if messages.is_empty() => (pause * 2).min(LONGEST_PAUSE),
                Ok(_) => SHORTEST_PAUSE,
                Err(_) => PAUSE_WHILE_DOWN,
            };
            for message in received.into_iter().flatten() {
                let (poller, handling) = (poller.clone(), handle(message.clone()));
                deliveries.spawn(async move {
                    if let Err(error) = poller.deliver(message, handling).await {
                        tracing::warn!(queue = poller.name, "a message will come again: {error}");
                    }
                });
            }
            sleep(pause).await;
        }
    }

    async fn deliver(
        &self,
        mut message: Message,
        handling: impl Future<Output = bool>,
    ) -> Result<(), StoreError> {
        // One that has come too often already has been crashing the process.
        if message.dequeue_count <= self.max_deliveries {
            let mut handling = std::pin::pin!(handling);
            let is_done = loop {
                match tokio::time::timeout(HIDDEN_FOR / 3, &mut handling).await {
                    Ok(is_done) => break is_done,
                    Err(_) => _ = self.queue.hide(&mut message, HIDDEN_FOR).await,
                }
            };
            if is_done {
                return self.queue.delete(&message).await;
            } else if message.dequeue_count < self.max_deliveries {
                return self.queue.hide(&mut message, self.retry_after).await;
            }
        }
        self.poison.send(&message.text, Duration::ZERO).await?;
        tracing::error!(
            queue = self.name,
            id = message.id,
            "a message kept failing, and was moved to the poison queue"
        );
        self.queue.delete(&message).await
    }
}
