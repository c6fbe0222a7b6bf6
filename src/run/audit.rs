//! One log line for each tool call: who, where, what and how it ended. No arguments or results.

use crate::session::{CallRef, Log, Outcome, Owner, Run, Session, digest};

pub(super) fn audit(log: &Log, session: &Session, run: &Run, at: &CallRef) {
    let Some((call, result)) = run.call(at).and_then(|call| Some((call, call.result()?))) else {
        return;
    };
    let name = &log.name;
    let (user, id) = match &name.owner {
        Owner::User(hash) => (hash.as_str(), name.id.to_string()),
        Owner::Trigger => ("", name.id.to_string()),
        // For these callers the id is all that guards the session.
        Owner::KeyHolder | Owner::Anonymous | Owner::Mcp => {
            ("", format!("hash:{}", digest(&[name.id.as_str()])))
        }
    };
    let outcome = match result.outcome {
        Outcome::Succeeded => "success",
        Outcome::Failed => "error",
        Outcome::Unknown => "unknown",
    };
    tracing::info!(
        agent = name.agent,
        user,
        tenant =
            run.request.user.as_ref().and_then(|user| user.tenant.as_deref()).unwrap_or_default(),
        session = id,
        run = run.id,
        tool = &call.asked.name[..call.asked.name.floor_char_boundary(128)],
        outcome,
        request_id = session.metadata_for(run).get("request_id"),
        "audit: tool call"
    );
}
