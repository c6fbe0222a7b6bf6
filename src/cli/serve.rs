//! `dev` and `handler`: the two servers.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};

use super::banner;
use super::listen::{listen, serve};
use super::project::{Mode, Project};
use crate::dev::DevHost;
use crate::dev::queues::poll_work;
use crate::functions::handler::Handler;
use crate::functions::host_json;
use crate::functions::table::Table;
use crate::run::Code;
use crate::session::User;
use crate::workflow::{Driver, Workflows};

pub(super) async fn dev(
    project: Project,
    port: u16,
    key: Option<String>,
    user: Option<User>,
) -> anyhow::Result<ExitCode> {
    project.print_problems();
    let (runtime, location) = project.runtime(Mode::Alone).map_err(|why| anyhow!(why))?;
    ensure!(!project.app.agents.is_empty(), "there is no agent to serve");
    let listener = listen(port)
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    if project.app.agents.iter().any(|agent| agent.background) {
        let name = project.work_queue(&location, Mode::Alone).map_err(|why| anyhow!(why))?;
        tokio::spawn(poll_work(
            runtime.clone(),
            name,
            location.clone(),
            project.identities.clone(),
        ));
    }
    let mut callers = project.callers();
    callers.stand_in = user;
    let table = Table::generated(&project.app, project.functions);
    let workflows = Workflows::new(runtime.clone(), Driver::Local(Default::default()));
    tokio::spawn(workflows.clone().revive_at_start());
    let handler = Arc::new(Handler { runtime: runtime.clone(), workflows, callers, table });
    banner::print(&handler, &location, listener.local_addr()?, key.is_some());
    // Beside the server, since installing and importing may take long.
    project.tools.python.develop();
    let (tools, root) = (project.tools, project.app.root.clone());
    tokio::spawn(async move {
        for problem in tools.problems().await {
            anstream::eprintln!("{}\n", problem.render(&root));
        }
    });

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
    let runtime = match project.runtime(Mode::Handler) {
        // Forwarded requests look like the host's own envelopes, so anyone could forge one.
        _ if host_json::forwards(&project.app) => {
            Err("host.json must not set enableForwardingHttpRequest; run `agenthost sync`".into())
        }
        runtime => runtime.map(|(runtime, _)| runtime),
    };
    let runtime =
        runtime.inspect_err(|why| tracing::error!("{why}")).map_err(|why| Code::Setup.because(why));
    let callers = project.callers();
    let table = Table::deployed(&project.app, project.functions);
    let handler = Arc::new(runtime.clone().map(|runtime| {
        let workflows = Workflows::new(runtime.clone(), Driver::Durable(Default::default()));
        Handler { runtime, workflows, callers, table }
    }));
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
