//! One connection to a server, in whichever version of the protocol it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    CancelledNotificationParam, ClientCapabilities, ClientConfig, ClientRequest, Implementation,
    ProtocolVersion, ServerResult,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient};
use url::Url;

use super::fault::Fault;
use super::http::{Http, headers};
use crate::app::McpServer;
use crate::azure::Identities;

/// All runs share a connection, and rmcp's default of 16 would let slow calls hold up the rest.
const MAX_REQUESTS_AT_ONCE: usize = 1024;

/// Dropping it ends the session.
pub struct Connection(RunningService<RoleClient, Client>);

/// It offers the server nothing: sampling is refused and elicitation declined.
struct Client {
    config: ClientConfig,
    is_stale: AtomicBool,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        self.config.clone()
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.is_stale.store(true, Ordering::Relaxed);
    }
}

impl Connection {
    pub async fn open(server: &McpServer, identities: &Arc<Identities>) -> Result<Self, Fault> {
        match Self::negotiate(server, &server.url, identities).await {
            // We follow no redirect, but many servers send `/mcp` to `/mcp/` or the reverse.
            Err(redirect @ Fault::Status(307 | 308)) => {
                let (mut url, path) = (server.url.clone(), server.url.path());
                url.set_path(&path.strip_suffix('/').map_or(format!("{path}/"), str::to_owned));
                Self::negotiate(server, &url, identities).await.or(Err(redirect))
            }
            connection => connection,
        }
    }

    /// `initialize` comes first: a newer server refuses it at once, while an older one may answer
    /// `server/discover` with anything, or with silence.
    async fn negotiate(
        server: &McpServer,
        url: &Url,
        identities: &Arc<Identities>,
    ) -> Result<Self, Fault> {
        let start = async |lifecycle, config| {
            let client = Client { config, is_stale: AtomicBool::new(false) };
            let http = Http { auth: server.auth.clone(), identities: identities.clone() };
            let transport = StreamableHttpClientTransport::with_client(http, options(server, url));
            Ok(Self(client.serve_with_lifecycle(transport, lifecycle).await?))
        };
        let us = || Implementation::new("agenthost", env!("CARGO_PKG_VERSION"));
        let mut older = ClientConfig::new(ClientCapabilities::default(), us());
        older.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        match start(ClientLifecycleMode::Initialize, older).await {
            Err(Fault::Answered(_) | Fault::Lost(_) | Fault::Status(400 | 404 | 405)) => {
                let newer =
                    ClientConfig::new(ClientCapabilities::builder().enable_tasks().build(), us());
                let preferred_versions = vec![ProtocolVersion::LATEST];
                start(ClientLifecycleMode::Discover { preferred_versions }, newer).await
            }
            connection => connection,
        }
    }

    /// Set when the server says that its tools have changed, or a request fails.
    pub fn is_stale(&self) -> bool {
        self.0.service().is_stale.load(Ordering::Relaxed)
    }

    pub fn set_stale(&self, is_stale: bool) {
        self.0.service().is_stale.store(is_stale, Ordering::Relaxed);
    }

    /// Dropping the future cancels the request at the server.
    pub async fn request(&self, request: ClientRequest) -> Result<ServerResult, Fault> {
        let options = PeerRequestOptions::no_options();
        let sent = self.0.send_cancellable_request(request, options).await;
        let sent = sent.map_err(|_| Fault::Unreachable("the connection is closed".into()))?;
        let (peer, id) = (sent.peer.clone(), sent.id.clone());
        let cancel = IfDropped::spawn(async move {
            _ = peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await;
        });
        let answer = sent.await_response().await;
        cancel.disarm();
        Ok(answer?)
    }
}

fn options(server: &McpServer, url: &Url) -> StreamableHttpClientTransportConfig {
    let mut options = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers(server))
        .max_concurrent_requests(MAX_REQUESTS_AT_ONCE)
        // A new session is ours to open: its tools must be listed again.
        .reinit_on_expired_session(false);
    // By default rmcp tries for ever to resume the stream of a server that has died.
    let mut resuming = ExponentialBackoff::default();
    resuming.max_times = Some(3);
    options.retry_config = Arc::new(resuming);
    options
}

/// Work to be done only if the future that holds this is dropped.
pub struct IfDropped<F: Future<Output = ()> + Send + 'static>(Option<F>);

impl<F: Future<Output = ()> + Send + 'static> IfDropped<F> {
    pub fn spawn(work: F) -> Self {
        Self(Some(work))
    }

    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl<F: Future<Output = ()> + Send + 'static> Drop for IfDropped<F> {
    fn drop(&mut self) {
        if let (Some(work), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(work);
        }
    }
}
