//! Runs that outlive their request. The host protects no work after an HTTP reply, so they go
//! through a queue. Its messages only point into a log, which gives the order.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{Code, RunError};
use super::{Choice, Runtime, Turn, Want};
use crate::session::{Event, Log, RunState, Session, SessionName};
use crate::store::Queue;

/// How long a message may precede its run. It is sent first, and the run may never have followed.
const LONGEST_HEAD_START: Duration = Duration::from_secs(120);
/// A run that ends announces the next. These only cover for a crash between the two.
const RECHECK_BEHIND_RUN: Duration = Duration::from_secs(15);
const RECHECK_BEHIND_APPROVAL: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Work {
    Run { session: SessionName, run: String, announced_at: DateTime<Utc> },
}

/// `None` for a message of another kind.
pub fn read_work<T: DeserializeOwned>(message: &[u8]) -> Option<T> {
    // The host decodes the base64 unless host.json tells it not to.
    serde_json::from_slice(BASE64_STANDARD.decode(message).as_deref().unwrap_or(message)).ok()
}

impl Runtime {
    pub(super) async fn announce(&self, session: &SessionName, run: &str) -> Result<(), RunError> {
        let work =
            Work::Run { session: session.clone(), run: run.to_owned(), announced_at: Utc::now() };
        self.send_work(&work, Duration::ZERO).await
    }

    /// For whoever has just ended a run.
    pub(super) async fn announce_next(&self, log: &Log) {
        let next = log
            .cached()
            .await
            .active_run()
            .filter(|run| run.state == RunState::Queued)
            .map(|run| run.id.clone());
        if let Some(run) = next {
            // It has a message already, only a slower one.
            _ = Box::pin(self.announce(&log.name, &run)).await;
        }
    }

    pub fn queue(&self) -> Result<&Arc<dyn Queue>, RunError> {
        self.queue.as_ref().map_err(|why| Code::Setup.because(why))
    }

    pub async fn send_work(
        &self,
        work: &(impl Serialize + Sync),
        delay: Duration,
    ) -> Result<(), RunError> {
        Ok(self
            .queue()?
            .send(&BASE64_STANDARD.encode(serde_json::json!(work).to_string()), delay)
            .await?)
    }

    /// Carries out one message of the work queue. After an error it is delivered again.
    pub async fn work_on(self: &Arc<Self>, message: &[u8]) -> Result<(), RunError> {
        let work: Work = read_work(message).ok_or_else(|| {
            Code::InvalidInput.because("the work queue holds a message that agenthost did not send")
        })?;
        let Work::Run { session, run, announced_at } = &work;
        let gone = || {
            Code::Setup.because("a queued run belongs to an agent that the app no longer serves")
        };
        let agent = self.app.agent(&session.agent).ok_or_else(gone)?.clone();
        let (owner, choice) = (session.owner.clone(), Choice::Named(session.id.clone()));
        let turn = Turn {
            agent,
            owner,
            session: choice,
            want: Want::Dequeue(run.clone()),
            observer: None,
        };
        let Err(error) = self.run(turn).await else { return Ok(()) };

        let age = (Utc::now() - announced_at).to_std().unwrap_or_default();
        match error.code {
            Code::NotFound if age < LONGEST_HEAD_START => {
                self.send_work(&work, age.max(Duration::from_secs(1))).await
            }
            // It was erased, or it failed and its session has since been closed.
            Code::NotFound | Code::Closed => Ok(()),
            // Waiting here would hold a slot of the host's, perhaps the one that the run ahead needs.
            Code::Busy | Code::Overloaded => self.send_work(&work, RECHECK_BEHIND_RUN).await,
            Code::Parked => self.send_work(&work, RECHECK_BEHIND_APPROVAL).await,
            _ => {
                // Deliveries run out, and a run that stayed queued would then block its session.
                let fail = |session: &Session, _| {
                    let queued = session.run(run).filter(|run| run.state == RunState::Queued);
                    (
                        queued.map(|_| {
                            vec![Event::RunEnded { run: run.clone(), ending: (&error).into() }]
                        }),
                        (),
                    )
                };
                self.sessions.open(session).update(fail).await?;
                Err(error)
            }
        }
    }
}

#[cfg(test)]
#[test]
fn the_stored_sample_of_a_message_opens_whole() {
    let sample = include_str!("../../tests/samples/work-run-v1.json");
    let work: Work = serde_json::from_str(sample).unwrap();
    assert_eq!(serde_json::to_string(&work).unwrap(), sample);
}
