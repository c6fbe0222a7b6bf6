//! rmcp's HTTP requests, made with the shared client and a token that is fresh each time.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::fault::Fault;
use crate::app::{McpServer, TokenAuth};
use crate::azure::Identities;

/// The transport sets these itself, and rmcp refuses a request that brings its own.
const OWN_HEADERS: [&str; 4] =
    ["accept", "last-event-id", "mcp-protocol-version", "mcp-session-id"];

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<Fault>;

/// rmcp's own client does the work, within its default limit of 16 MiB for a message.
#[derive(Clone)]
pub struct Http {
    pub auth: Option<TokenAuth>,
    pub identities: Arc<Identities>,
}

/// Those of `mcp.json`, which has checked them. A token replaces a written `Authorization`.
pub fn headers(server: &McpServer) -> Headers {
    let parse = |(name, value): (&String, &String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    let is_ours = |name: &HeaderName| {
        OWN_HEADERS.contains(&name.as_str()) || (name == AUTHORIZATION && server.auth.is_some())
    };
    server.headers.iter().filter_map(parse).filter(|(name, _)| !is_ours(name)).collect()
}

impl Http {
    async fn client_and_token(&self) -> Result<(&reqwest::Client, Option<String>), Error> {
        let unsent = |why| Error::Client(Fault::Unreachable(why));
        let client = self.identities.net().client().map_err(unsent)?;
        let Some(TokenAuth { scope, client_id }) = &self.auth else { return Ok((client, None)) };
        let token = self.identities.token(scope, client_id.as_deref()).await.map_err(unsent)?;
        Ok((client, Some(token)))
    }
}

impl StreamableHttpClient for Http {
    type Error = Fault;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let (client, token) = self.client_and_token().await?;
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        match client.post_message(uri, message, session, token, headers).await {
            // rmcp would drop it, and go on waiting for an answer.
            Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(reply), _))
                if id.is_some() && reply.id != id =>
            {
                Err(Error::Client(Fault::of_transport(&reply.error)))
            }
            response => response.map_err(|error| Error::Client(error.into())),
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Error> {
        let (client, token) = self.client_and_token().await?;
        let stream = client.get_stream(uri, session, last_event, token, headers).await;
        stream.map_err(|error| match error {
            // Either makes rmcp stop asking.
            StreamableHttpError::ServerDoesNotSupportSse | StreamableHttpError::SessionExpired => {
                Error::ServerDoesNotSupportSse
            }
            error => Error::Client(error.into()),
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let (client, token) = self.client_and_token().await?;
        let deleted = client.delete_session(uri, session, token, headers).await;
        deleted.map_err(|error| Error::Client(error.into()))
    }
}
