//! An agent's HTTP API. Whoever calls [`serve`] has already matched the route and checked its key.

mod actions;
mod approvals;
mod caller;
mod chat;
mod error;
mod feed;
mod incoming;
pub mod page;
pub mod reply;
pub mod routes;
mod runs;
mod sessions;
mod sse;
mod state;
mod stream_events;
pub mod template;
mod trigger;
mod turn;
mod watch;
mod workflows;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};

pub use caller::Callers;
pub use incoming::read_body;

use crate::app::Agent;
use crate::run::RunError;
use crate::telemetry::Scope;
use crate::workflow::Workflows;
use incoming::{Incoming, SESSION_HEADER, session_header};
use routes::{Endpoint, Route};
use template::RouteValues;

pub async fn serve(
    workflows: &Arc<Workflows>,
    callers: &Callers,
    agent: &Arc<Agent>,
    route: &Route,
    route_values: RouteValues,
    request: Request,
) -> Response {
    let session = session_header(request.headers()).ok().flatten();
    let challenge = caller::challenge(&route.auth, request.headers());
    let scope = Scope::of_request(route.endpoint.trigger_type(), request.headers());
    let answer = async {
        let incoming =
            Incoming::read(workflows, callers, agent, route, route_values, request).await?;
        dispatch(route.endpoint, &incoming).await
    };
    let mut response = match (scope.around(answer).await, route.endpoint) {
        (Ok(response), _) => response,
        (Err(error), Endpoint::ChatStream) => stream_events::refusal(session.as_ref(), &error),
        (Err(error), _) => error.into_response(),
    };
    if let Some(id) = session.and_then(|id| id.as_str().try_into().ok()) {
        response.headers_mut().insert(SESSION_HEADER, id);
    }
    if let Some(challenge) = challenge.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

async fn dispatch(endpoint: Endpoint, incoming: &Incoming<'_>) -> Result<Response, RunError> {
    match endpoint {
        Endpoint::Chat => chat::chat(incoming).await,
        Endpoint::ChatStream => chat::stream(incoming).await,
        Endpoint::History => chat::history(incoming).await,
        Endpoint::Trigger => trigger::run(incoming).await,
        Endpoint::Sessions | Endpoint::Approvals | Endpoint::Workflow | Endpoint::Ops => {
            Box::pin(actions::dispatch(incoming)).await
        }
        Endpoint::WorkflowList => Box::pin(workflows::list(incoming)).await,
        Endpoint::WorkflowStatus => Box::pin(workflows::status_in_session(incoming)).await,
        Endpoint::ChatPage => {
            Ok(page::CHAT.respond(&incoming.agent.name, &incoming.agent.description))
        }
    }
}
