//! Parks a run until someone decides on its calls. A parked run holds no claim and costs nothing.

use std::sync::Arc;

use futures::future::Either;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::claim::Claim;
use super::error::{Code, RunError};
use super::{Choice, Finished, Runtime, Turn, Want};
use crate::app::Agent;
use crate::session::{
    Approval, CallRef, Decision, Event, LogError, Paths, Run, Session, SessionName, random_id,
};
use crate::store::{Store, StoreError};

/// Finds an approval without scanning any log. The log has the last word on it.
#[derive(Serialize, Deserialize)]
struct Marker {
    session: SessionName,
    run: String,
}

/// Approvals that have markers and may never reach the log, through which erasure finds markers.
struct Unrecorded {
    ids: Vec<String>,
    agent: String,
    store: Arc<dyn Store>,
    paths: Paths,
    claim: Arc<Claim>,
}

impl Drop for Unrecorded {
    /// A run is dropped wherever it stands when it loses its claim, so this cannot be left to it.
    fn drop(&mut self) {
        let Some(tasks) = Handle::try_current().ok().filter(|_| !self.ids.is_empty()) else {
            return;
        };
        let (ids, agent) = (std::mem::take(&mut self.ids), self.agent.clone());
        let (store, paths, claim) = (self.store.clone(), self.paths.clone(), self.claim.clone());
        tasks.spawn(async move {
            let Claim { log, run, holder, .. } = &*claim;
            // While the claim holds, an append whose reply was lost may yet arrive.
            let has_use =
                |run: &Run| run.is_held_by(holder) || run.call_with_approval(&ids[0]).is_some();
            if log.current().await.is_ok_and(|session| !session.run(run).is_some_and(has_use)) {
                _ = unmark(&*store, &paths, &agent, &ids).await;
            }
        });
    }
}

/// The listed marker goes last, as it comes first: what a crash leaves, a listing finds and drops.
async fn unmark(
    store: &dyn Store,
    paths: &Paths,
    agent: &str,
    ids: &[String],
) -> Result<(), StoreError> {
    for id in ids {
        store.delete(&paths.approval(agent, id), None).await?;
        store.delete(&paths.undecided_approval(agent, id), None).await?;
    }
    Ok(())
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
        claim: &Arc<Claim>,
        unasked: Vec<(CallRef, Vec<String>)>,
    ) -> Result<bool, RunError> {
        let (store, paths, name) = (&self.sessions.store, &self.sessions.paths, &claim.log.name);
        let marker = Marker { session: name.clone(), run: claim.run.clone() };
        let agent = claim.read(|_, run| run.approving_agent(&name.agent).to_owned()).await?;
        let mut unrecorded = Unrecorded {
            ids: Vec::new(),
            agent: agent.clone(),
            store: store.clone(),
            paths: paths.clone(),
            claim: claim.clone(),
        };
        let mut events = Vec::new();
        for (call, roles) in unasked {
            let approval = random_id();
            unrecorded.ids.push(approval.clone());
            store.put(&paths.undecided_approval(&agent, &approval), None, &marker).await?;
            store.put(&paths.approval(&agent, &approval), None, &marker).await?;
            events.push(Event::ApprovalRequested { run: claim.run.clone(), call, approval, roles });
        }
        events.push(Event::RunParked { run: claim.run.clone() });
        let has_decision = |run: &Run| {
            run.open_calls().iter().any(|call| call.decision().is_some() && call.started.is_none())
        };
        let is_parked =
            claim.write_if(|_, run| (!has_decision(run)).then(|| events.clone())).await?;
        let ids = std::mem::take(&mut unrecorded.ids);
        if !is_parked {
            _ = unmark(&**store, paths, &agent, &ids).await;
        }
        Ok(is_parked)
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
        _ = store.delete(&paths.undecided_approval(&agent.slug, id), None).await;
        Ok((name, finished.await))
    }

    /// A page of the agent's approvals that wait for a decision, and the cursor of the next.
    pub async fn undecided(
        &self,
        agent: &Agent,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Undecided>, Option<String>), RunError> {
        let (store, paths) = (&self.sessions.store, &self.sessions.paths);
        let page = store.list(&paths.undecided(&agent.slug), cursor, limit).await?;
        let mut found = Vec::new();
        for approval in page.entries.into_iter().map(|entry| entry.name) {
            let path = paths.undecided_approval(&agent.slug, &approval);
            let Some((Marker { session, run }, _)) = store.get(&path).await? else { continue };
            let run = match self.sessions.open(&session).current().await {
                Ok(session) => session.run(&run).cloned(),
                // One damaged log must not hide the approvals of all others.
                Err(error @ LogError::Unreadable(_)) => {
                    let session = session.shown_id();
                    tracing::warn!(
                        agent = agent.slug,
                        session,
                        "an approval is not listed: {error}"
                    );
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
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
                Some(run) if run.call_with_approval(&approval).is_some() => {
                    store.delete(&path, None).await?
                }
                _ => unmark(&**store, paths, &agent.slug, &[approval]).await?,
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
