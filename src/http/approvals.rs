//! Deciding on a parked call, and the operator's list of those that wait.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::caller::Caller;
use super::incoming::Incoming;
use super::reply::{approvals, chat_reply};
use super::sessions::paging;
use crate::json::time;
use crate::run::{Code, RunError, no_such_approval};
use crate::session::{Approval, Decision, Owner, Run, SessionName, User};
use crate::telemetry::Scope;

const MAX_REASON_CHARS: usize = 2000;

pub(super) async fn decide(incoming: &Incoming<'_>, id: &str) -> Result<Response, RunError> {
    let (caller, decision) = (&incoming.caller, decision(incoming)?);
    let (approve, by) = (decision.approve, decision.by.clone());
    let (runtime, agent) = (incoming.runtime.clone(), incoming.agent.clone());
    let (approver, id) = (caller.clone(), id.to_owned());
    // On a task of its own: a hang-up must not come between the decision and the run.
    let deciding = tokio::spawn(Scope::current().around(async move {
        let may_decide = |name: &SessionName, run: &Run, approval: &Approval| {
            let requester = run.request.user.as_ref();
            may_decide(&approver, &name.owner, requester, &approval.roles, no_such_approval)
        };
        runtime.decide(&agent, &id, decision, may_decide).await
    }));
    let (name, finished) =
        deciding.await.map_err(|_| Code::Internal.because("the decision crashed"))??;
    let mut reply = if caller.is_ops || caller.owner == name.owner {
        chat_reply(&name.id, &finished?.run)
    } else {
        // The conversation is not the approver's to read, nor to name.
        json!({"status": finished.map_or("failed", |finished| finished.run.status())})
    };
    (reply["approve"], reply["decided_by"]) = (approve.into(), by.into());
    Ok(Json(reply).into_response())
}

fn decision(incoming: &Incoming) -> Result<Decision, RunError> {
    let body = incoming.json_object()?;
    let approve = body.get("approve").and_then(Value::as_bool);
    let approve = approve
        .ok_or_else(|| Code::InvalidInput.because("the body needs \"approve\": true or false"))?;
    let reason = match body.get("reason").unwrap_or_default() {
        Value::Null => "",
        Value::String(text) if text.chars().count() <= MAX_REASON_CHARS => text.trim(),
        _ => {
            return Err(Code::InvalidInput.because(format!(
                "\"reason\" must be a string of at most {MAX_REASON_CHARS} characters"
            )));
        }
    };
    let by = incoming.caller.name();
    Ok(Decision { approve, reason: reason.to_owned(), by })
}

impl Caller {
    /// As a record of who decided.
    pub(super) fn name(&self) -> String {
        match self {
            Self { is_ops: true, .. } => "ops".to_owned(),
            Self { user: Some(user), .. } => user.id.clone(),
            Self { owner, .. } => owner.to_string(),
        }
    }
}

/// Whether `caller` may decide what `requester` asked for in a session of `owner`. To anyone with
/// no part in it, the matter is `unknown`.
pub(super) fn may_decide(
    caller: &Caller,
    owner: &Owner,
    requester: Option<&User>,
    roles: &[String],
    unknown: fn() -> RunError,
) -> Result<(), RunError> {
    let is_owner = caller.owner == *owner;
    // A role is granted by a tenant, and means nothing in another.
    let has_role = caller.user.as_ref().is_some_and(|user| {
        user.has_any(roles) && requester.is_none_or(|requester| requester.tenant == user.tenant)
    });
    if caller.is_ops || has_role || (is_owner && roles.is_empty()) {
        Ok(())
    } else if is_owner {
        Err(Code::Forbidden
            .because(format!("this is decided by someone with the role {}", roles.join(" or "))))
    } else {
        Err(unknown())
    }
}

pub(super) async fn list(incoming: &Incoming<'_>) -> Result<Response, RunError> {
    let (limit, cursor) = paging(incoming)?;
    let (undecided, next) =
        incoming.runtime.undecided(incoming.agent, cursor.as_deref(), limit).await?;
    let entries = undecided.iter().filter_map(|waiting| {
        let (_, mut entry) =
            approvals(&waiting.run).find(|(_, entry)| entry["approval_id"] == waiting.approval)?;
        (entry["owner"], entry["session_id"]) =
            (json!(waiting.session.owner), json!(waiting.session.id));
        (entry["run_id"], entry["created_at"]) =
            (json!(waiting.run.id), time(waiting.run.created_at).into());
        Some(entry)
    });
    Ok(Json(json!({"approvals": entries.collect::<Value>(), "next": next.map(hex::encode)}))
        .into_response())
}
