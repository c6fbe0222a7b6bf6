//! A request, read whole and checked before anything is stored.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::{Map, Value};

use super::caller::identify;
use super::routes::Route;
use super::template::RouteValues;
use crate::app::Agent;
use crate::run::{Code, RunError, Runtime, Turn, Want};
use crate::session::{self, Owner, RetryKey, Run, SessionId, SessionName, digest};

pub(super) const SESSION_HEADER: HeaderName = HeaderName::from_static("x-ms-session-id");
const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
const MAX_KEY_BYTES: usize = 256;

pub(super) struct Incoming<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub agent: &'a Arc<Agent>,
    pub route: &'a Route,
    pub route_values: RouteValues,
    pub owner: Owner,
    pub parts: Parts,
    body: Bytes,
}

impl<'a> Incoming<'a> {
    pub async fn read(
        runtime: &'a Arc<Runtime>,
        agent: &'a Arc<Agent>,
        route: &'a Route,
        route_values: RouteValues,
        request: Request,
    ) -> Result<Self, RunError> {
        let (parts, body) = request.into_parts();
        let owner = identify(&route.auth)?;
        let body = read_body(body, MAX_BODY_BYTES).await?;
        Ok(Self { runtime, agent, route, route_values, owner, parts, body })
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        encoding_rs::UTF_8.decode(&self.body).0
    }

    pub fn json_object(&self) -> Result<Map<String, Value>, RunError> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&self.body);
        match serde_json::from_str(&text) {
            _ if is_malformed => Err(Code::InvalidInput.because("the body must be UTF-8")),
            Ok(Value::Object(members)) => Ok(members),
            Ok(_) => Err(Code::InvalidInput.because("the body must be a JSON object")),
            Err(error) => Err(Code::InvalidInput.because(format!("the body is not JSON: {error}"))),
        }
    }

    /// The query's pairs, less the function key.
    pub fn query(&self) -> impl Iterator<Item = (String, String)> {
        let pairs =
            url::form_urlencoded::parse(self.parts.uri.query().unwrap_or_default().as_bytes());
        pairs.into_owned().filter(|(name, _)| !name.eq_ignore_ascii_case("code"))
    }

    pub fn session(&self, id: SessionId) -> SessionName {
        SessionName { agent: self.agent.slug.clone(), owner: self.owner.clone(), id }
    }

    /// The turn that this request asks for, in the session that it names or else a new one.
    pub fn turn(&self, prompt: String) -> Result<Turn, RunError> {
        let key = header(&self.parts.headers, "idempotency-key")?;
        if key.is_some_and(|key| key.len() > MAX_KEY_BYTES) {
            return Err(Code::InvalidInput
                .because(format!("an Idempotency-Key has at most {MAX_KEY_BYTES} characters")));
        }
        let id = match (session_header(&self.parts.headers)?, key) {
            (Some(id), _) => id,
            (None, None) => SessionId::random(),
            // The key then leads to the session, so it must be as hard to guess as a session id.
            (None, Some(key)) if !matches!(self.owner, Owner::User(_)) && !is_uuid(key) => {
                return Err(Code::InvalidInput
                    .because("without a session id, an Idempotency-Key must be a random UUID"));
            }
            (None, Some(key)) => SessionId::derived(&["idempotency-key", &self.agent.slug, key]),
        };
        let key = key.map(|key| RetryKey { id: digest(&[key]), body: digest(&[&prompt]) });
        let want = Want::Prompt(session::Request { prompt, key });
        Ok(Turn { agent: self.agent.clone(), session: self.session(id), want, observer: None })
    }

    /// Runs the turn to its end and answers with `respond`, naming the session in a header.
    pub async fn answer(
        &self,
        turn: Turn,
        respond: impl FnOnce(&SessionId, &Run) -> Response,
    ) -> Result<Response, RunError> {
        let id = turn.session.id.clone();
        let response = match self.runtime.run(turn).await {
            Ok(run) => respond(&id, &run),
            // Nothing was stored, so a new id would name nothing.
            Err(error)
                if matches!(error.code, Code::Setup | Code::NotImplemented | Code::Overloaded) =>
            {
                return Err(error);
            }
            Err(error) => error.into_response(),
        };
        Ok(([(SESSION_HEADER, id.as_str())], response).into_response())
    }
}

fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok_and(|id| !id.is_nil() && !id.is_max())
}

/// Trimmed; a blank one counts as absent.
pub(super) fn header<'h>(headers: &'h HeaderMap, name: &str) -> Result<Option<&'h str>, RunError> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(Code::InvalidInput.because(format!("the {name} header is given twice")));
    }
    let text = str::from_utf8(value.as_bytes());
    let text =
        text.map_err(|_| Code::InvalidInput.because(format!("the {name} header is not UTF-8")))?;
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}

pub(super) fn session_header(headers: &HeaderMap) -> Result<Option<SessionId>, RunError> {
    header(headers, SESSION_HEADER.as_str())?.map(session_id).transpose()
}

pub(super) fn session_id(text: &str) -> Result<SessionId, RunError> {
    SessionId::try_from(text.to_owned()).map_err(|why| Code::InvalidInput.because(why))
}

pub async fn read_body(body: Body, limit: usize) -> Result<Bytes, RunError> {
    match Limited::new(body, limit).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Code::TooLarge.because(format!("the body is larger than {} MiB", limit >> 20)))
        }
        Err(_) => Err(Code::InvalidInput.because("the body broke off")),
    }
}
