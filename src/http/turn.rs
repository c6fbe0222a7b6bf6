//! From a request to a turn: its session, its idempotency key, and whether its caller waits.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::incoming::{Incoming, SESSION_HEADER, header, session_header};
use super::reply::chat_reply;
use crate::run::{Choice, Code, Finished, RunError, Turn, Want};
use crate::session::metadata::Metadata;
use crate::session::{Request, RetryKey, Run, SessionId, digest};

const MAX_KEY_BYTES: usize = 256;

impl Incoming<'_> {
    pub fn turn(&self, prompt: String, metadata: &Value) -> Result<Turn, RunError> {
        let metadata = Metadata::parse(metadata).map_err(|why| Code::InvalidInput.because(why))?;
        let key = header(&self.parts.headers, "idempotency-key")?.map(|key| key.trim_matches('"'));
        if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
            return Err(Code::InvalidInput
                .because(format!("an Idempotency-Key has 1 to {MAX_KEY_BYTES} characters")));
        }
        let session = match (session_header(&self.parts.headers)?, key) {
            (Some(id), _) => Choice::Named(id),
            _ if self.continues_open_session() => Choice::Open,
            (None, None) => Choice::Issued(SessionId::random()),
            // The key then leads to the session, so it must be as hard to guess as a session id.
            (None, Some(key)) if self.caller.user.is_none() && !is_uuid(key) => {
                return Err(Code::InvalidInput
                    .because("without a session id, an Idempotency-Key must be a random UUID"));
            }
            (None, Some(key)) => {
                Choice::Issued(SessionId::derived(&["idempotency-key", &self.agent.slug, key]))
            }
        };
        let key = key.map(|key| RetryKey {
            id: digest(&[key]),
            body: digest(&[&prompt, &json!(metadata).to_string()]),
        });
        let want = Want::Prompt(Request {
            prompt,
            key,
            user: self.caller.user.clone(),
            metadata,
            workflow: None,
        });
        Ok(Turn {
            agent: self.agent.clone(),
            owner: self.caller.owner.clone(),
            session,
            want,
            observer: None,
        })
    }

    /// Runs the turn and answers with `respond`; or, if the caller prefers and the agent allows,
    /// queues it and answers 202.
    pub async fn answer(
        &self,
        mut turn: Turn,
        respond: impl FnOnce(&SessionId, &Run) -> Response,
    ) -> Result<Response, RunError> {
        let in_background = self.agent.background && self.prefers_async();
        turn.want = match turn.want {
            Want::Prompt(request) if in_background => Want::Background(request),
            want => want,
        };
        let Finished { session, run } = self.runtime.run(turn).await?;
        let response = if in_background && !run.has_ended() {
            (
                StatusCode::ACCEPTED,
                [("preference-applied", "respond-async")],
                Json(chat_reply(&session, &run)),
            )
                .into_response()
        } else {
            respond(&session, &run)
        };
        let location = (!run.has_ended() && response.status() == StatusCode::ACCEPTED)
            .then(|| [(LOCATION, format!("{}/runs/{}", self.session_path(&session), run.id))]);
        Ok(([(SESSION_HEADER, session.as_str())], location, response).into_response())
    }

    pub fn session_path(&self, id: &SessionId) -> String {
        format!("{}/sessions/{id}", self.runtime.app.path_of(self.agent))
    }

    fn prefers_async(&self) -> bool {
        let values =
            self.parts.headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok());
        values
            .flat_map(|value| value.split([',', ';']))
            .any(|wish| wish.trim().eq_ignore_ascii_case("respond-async"))
    }
}

fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok_and(|id| !id.is_nil() && !id.is_max())
}
