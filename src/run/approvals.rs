//! Parks a run until someone decides on its calls. A parked run holds no claim and costs nothing.

use std::sync::Arc;

use futures::future::Either;
use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::error::{Code, RunError};
use super::{Choice, Finished, Runtime, Turn, Want};
use crate::app::Agent;
use crate::session::{Approval, CallRef, Decision, Event, Run, Session, SessionName, random_id};

/// Finds an approval without scanning any log. The log has the last word on it.
#[derive(Serialize, Deserialize)]
struct Marker {
    session: SessionName,
    run: String,
}

pub struct Undecided {
    pub approval: String,
    pub session: SessionName,
    pub run: Run,
}

impl Runtime {
    /// Asks for the approvals and frees the session; false if a decision has come meanwhile.
    pub(super) async fn park(
        &self,
        claim: &Claim,
        unasked: Vec<(CallRef, Vec<String>)>,
    ) -> Result<bool, RunError> {
        let (store, paths, name) = (&self.sessions.store, &self.sessions.paths, &claim.log.name);
        let marker = Marker { session: name.clone(), run: claim.run.clone() };
        let agent = claim.read(|_, run| run.approving_agent(&name.agent).to_owned()).await?;
        let mut events = Vec::new();
        for (call, roles) in unasked {
            let approval = random_id();
            store.put(&paths.approval(&agent, &approval), None, &marker).await?;
            store.put(&format!("{}/{approval}", paths.undecided(&agent)), None, &marker).await?;
            events.push(Event::ApprovalRequested { run: claim.run.clone(), call, approval, roles });
        }
        events.push(Event::RunParked { run: claim.run.clone() });
        let has_decision = |run: &Run| {
            run.open_calls().iter().any(|call| call.decision().is_some() && call.started.is_none())
        };
        claim.write_if(|_, run| (!has_decision(run)).then(|| events.clone())).await
    }

    /// Records the first decision on an approval, and takes the run on as far as it then goes.
    /// `may_decide` is asked before anything about the approval is given away.
    pub async fn decide(
        self: &Arc<Self>,
        agent: &Arc<Agent>,
        id: &str,
        decision: Decision,
        may_decide: impl Fn(&SessionName, &Run, &Approval) -> Result<(), RunError>,
    ) -> Result<(SessionName, Result<Finished, RunError>), RunError> {
        let (store, paths) = (&self.sessions.store, &self.sessions.paths);
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(no_such_approval());
        }
        let (Marker { session: name, run }, _) =
            store.get(&paths.approval(&agent.slug, id)).await?.ok_or_else(no_such_approval)?;
        self.can_run(agent)?;
        let record = |session: &Session| {
            let run = session.run(&run).ok_or_else(no_such_approval)?;
            let (_, approval) = run.call_with_approval(id).ok_or_else(no_such_approval)?;
            may_decide(&name, run, approval)?;
            if let Some(first) = &approval.decision {
                let verb = if first.approve { "approved" } else { "refused" };
                return Err(Code::AlreadyDecided
                    .because(format!("this call was already {verb} by {}", first.by)));
            }
            if !run.undecided_approvals().any(|(_, open)| open.id == id) {
                return Err(Code::NotRunning
                    .because("the run has ended, and no longer waits for this approval"));
            }
            Ok((
                vec![Event::ApprovalDecided {
                    run: run.id.clone(),
                    approval: id.to_owned(),
                    decision: decision.clone(),
                }],
                (),
            ))
        };
        let log = self.sessions.open(&name);
        log.try_update(record).await?;
        let decided = log.cached().await.run(&run).cloned().ok_or_else(no_such_approval)?;
        let finished = match decided.request.workflow.clone() {
            // Its workflow takes it on, where no crash can lose it.
            Some(workflow) => {
                self.orchestrator()?.unpark(&workflow).await?;
                Either::Left(std::future::ready(Ok(Finished {
                    session: name.id.clone(),
                    run: decided,
                })))
            }
            None => {
                let (owner, session) = (name.owner.clone(), Choice::Named(name.id.clone()));
                Either::Right(self.run(Turn {
                    agent: agent.clone(),
                    owner,
                    session,
                    want: Want::Resume(run),
                    observer: None,
                }))
            }
        };
        // One that stays behind is dropped by the next listing.
        _ = store.delete(&format!("{}/{id}", paths.undecided(&agent.slug)), None).await;
        Ok((name, finished.await))
    }

    /// A page of the agent's approvals that wait for a decision, and the cursor of the next.
    pub async fn undecided(
        &self,
        agent: &Agent,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Undecided>, Option<String>), RunError> {
        let (store, folder) = (&self.sessions.store, self.sessions.paths.undecided(&agent.slug));
        let page = store.list(&folder, cursor, limit).await?;
        let mut found = Vec::new();
        for approval in page.entries.into_iter().map(|entry| entry.name) {
            let path = format!("{folder}/{approval}");
            let Some((Marker { session, run }, _)) = store.get(&path).await? else { continue };
            let run = self.sessions.open(&session).current().await?.run(&run).cloned();
            match run {
                Some(run) if run.undecided_approvals().any(|(_, open)| open.id == approval) => {
                    found.push(Undecided { approval, session, run });
                }
                // The marker is written before the log knows of the approval.
                Some(run) if !run.is_at_rest() => {}
                // A retry, perhaps under way already, will wait for it again.
                Some(run)
                    if run.has_failed()
                        && run
                            .call_with_approval(&approval)
                            .is_some_and(|(_, asked)| asked.decision.is_none()) => {}
                _ => store.delete(&path, None).await?,
            }
        }
        Ok((found, page.next))
    }
}

pub fn no_such_approval() -> RunError {
    Code::NotFound.because("there is no such approval")
}

#[cfg(test)]
#[tokio::test]
async fn the_stored_sample_of_a_marker_opens_whole() {
    let session = serde_json::json!({"agent": "support", "owner": "4c1029697ee358715d3a14a2add817c4", "id": "order-7"});
    let marker = crate::store::fixtures::reopened::<Marker>("approval-v1.json").await;
    assert_eq!(marker, serde_json::json!({"session": session, "run": "r1"}));
}
