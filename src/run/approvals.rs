//! Parks a run until someone decides on its calls. A parked run holds no claim and costs nothing.

use super::Runtime;
use super::claim::Claim;
use super::error::RunError;
use crate::session::{CallRef, Event, Run, random_id};

impl Runtime {
    /// Asks for the approvals and frees the session; false if a decision has come meanwhile.
    pub(super) async fn park(
        &self,
        claim: &Claim,
        unasked: Vec<(CallRef, Vec<String>)>,
    ) -> Result<bool, RunError> {
        let mut events = Vec::new();
        for (call, roles) in unasked {
            events.push(Event::ApprovalRequested {
                run: claim.run.clone(),
                call,
                approval: random_id(),
                roles,
            });
        }
        events.push(Event::RunParked { run: claim.run.clone() });
        let has_decision = |run: &Run| {
            run.open_calls().iter().any(|call| call.decision().is_some() && call.started.is_none())
        };
        claim.write_if(|run| (!has_decision(run)).then(|| events.clone())).await
    }
}
