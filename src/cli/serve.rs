//! `dev` and `handler`: the two servers.

use std::future::Future;
use std::net::Ipv4Addr;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use axum::extract::Request;
use axum::handler::HandlerWithoutStateExt;
use axum::response::Response;
use axum::serve::ListenerExt;
use futures::FutureExt;
use tokio::net::{TcpListener, TcpSocket};

use super::banner;
use super::project::Project;
use crate::dev::DevHost;
use crate::functions::handler::Handler;
use crate::functions::host_json;
use crate::functions::table::Table;
use crate::model::Fallback;
use crate::run::{Code, RunError};

pub(super) async fn dev(
    project: Project,
    port: u16,
    key: Option<String>,
) -> anyhow::Result<ExitCode> {
    project.print_problems();
    let (runtime, location) = project.runtime(Fallback::StandIn).map_err(|why| anyhow!(why))?;
    ensure!(!project.app.agents.is_empty(), "there is no agent to serve");
    let listener = listen(port)
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let table = Table::generated(&project.app, project.functions);
    let handler = Arc::new(Handler { runtime: runtime.clone(), table });
    banner::print(&handler, &location, listener.local_addr()?, key.is_some());

    let host = Arc::new(DevHost::new(handler, key));
    serve(listener, move |request| {
        let host = host.clone();
        async move { host.serve(request).await }
    })
    .await?;
    runtime.stop().await;
    Ok(ExitCode::SUCCESS)
}

/// A fault of the set-up is answered, not exited on: the host would only restart us, and then stop.
pub(super) async fn handler(project: Project) -> anyhow::Result<ExitCode> {
    let port =
        project.app.settings.get("FUNCTIONS_CUSTOMHANDLER_PORT").and_then(|port| port.parse().ok());
    let port = port.context("FUNCTIONS_CUSTOMHANDLER_PORT names no port. The Functions host sets it; without one, use `agenthost dev`")?;
    let listener = listen(port).with_context(|| format!("cannot listen on port {port}"))?;
    for problem in &project.problems {
        let line = format!(
            "{}:{}: {}; {}",
            problem.place.file.display(),
            problem.place.line,
            problem.message,
            problem.fix
        );
        if problem.is_error() { tracing::error!("{line}") } else { tracing::warn!("{line}") }
    }
    let runtime = match project.runtime(Fallback::Refuse) {
        // Forwarded requests look like the host's own envelopes, so anyone could forge one.
        _ if host_json::forwards(&project.app) => {
            Err("host.json must not set enableForwardingHttpRequest; run `agenthost sync`".into())
        }
        runtime => runtime.map(|(runtime, _)| runtime),
    };
    let runtime =
        runtime.inspect_err(|why| tracing::error!("{why}")).map_err(|why| Code::Setup.because(why));
    let table = Table::deployed(&project.app, project.functions);
    let handler = Arc::new(runtime.clone().map(|runtime| Handler { runtime, table }));
    serve(listener, move |request| {
        let handler = handler.clone();
        async move { handler.as_ref().as_ref().map_err(Clone::clone)?.serve_host(request).await }
    })
    .await?;
    if let Ok(runtime) = runtime {
        runtime.stop().await;
    }
    Ok(ExitCode::SUCCESS)
}

/// On IPv4 loopback only: in Azure this port has no authentication of its own.
fn listen(port: u16) -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    // On Windows this would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(4096)
}

/// Serves until the process is told to stop.
async fn serve<F>(
    listener: TcpListener,
    answer: impl Fn(Request) -> F + Clone + Send + Sync + 'static,
) -> std::io::Result<()>
where
    F: Future<Output = Result<Response, RunError>> + Send + 'static,
{
    // The host sends a request again when its connection just closes, so even a panic is answered.
    let crashed = |_| Err(Code::Internal.because("the request could not be handled"));
    let service = move |request| {
        AssertUnwindSafe(answer(request))
            .catch_unwind()
            .map(move |result| result.unwrap_or_else(crashed))
    };
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    tokio::select! {
        served = axum::serve(listener, service.into_make_service()) => served,
        stopped = stop_signal() => stopped,
    }
}

#[cfg(unix)]
async fn stop_signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted,
        _ = terminate.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn stop_signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
