//! `run`: one run in the terminal, or a conversation. It is a client of the same HTTP layer that
//! `dev` serves, called within the process.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anstream::eprintln;
use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::StreamExt;
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::project::{Mode, Project};
use super::terminal::{Input, Screen};
use crate::app::wording::suggest;
use crate::app::{Agent, Auth, Trigger, read_text};
use crate::functions::bindings::FunctionKind;
use crate::functions::envelope::Envelope;
use crate::functions::handler::Handler;
use crate::functions::payload;
use crate::http::routes::{Endpoint, Route, routes};
use crate::http::{self, read_body};
use crate::model;
use crate::session::{SessionId, User};
use crate::workflow::Driver;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The agent's slug, such as `main` for main.agent.md
    agent: String,
    /// What to ask; without it and without --event, a conversation
    prompt: Option<String>,
    /// The app's folder [default: $AZURE_FUNCTIONS_AGENTS_APP_ROOT, $AzureWebJobsScriptRoot or .]
    #[arg(long)]
    pub app: Option<PathBuf>,
    /// Continue this session, or begin it
    #[arg(long, value_name = "ID", value_parser = |text: &str| SessionId::try_from(text.to_owned()))]
    session: Option<SessionId>,
    /// Fire the agent's trigger with this file: a message, a request body, or the host's envelope
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    event: Option<PathBuf>,
    #[command(flatten)]
    sign_in: super::SignIn,
}

struct Client {
    handler: Handler,
    agent: Arc<Agent>,
    /// The auth of the agent's own routes, so that sessions are shared with those who call them.
    auth: Auth,
    session: SessionId,
    input: Input,
}

pub(super) async fn run(mut project: Project, options: Options) -> Result<ExitCode> {
    let mut client = Client::new(&project, &options, options.sign_in.user())?;
    project.tools.python.develop();
    if !model::is_set(&project.app.settings) {
        eprintln!("model: {}", client.handler.runtime.model.describe());
    }
    let runtime = client.handler.runtime.clone();
    let work = async {
        let known = project.problems.len();
        project.check_tools().await;
        for problem in project.problems[known..].iter().filter(|problem| problem.is_error()) {
            eprintln!("{}\n", problem.render(&project.app.root));
        }
        let earlier = client.workflows().await?;
        let result = match (&options.prompt, &options.event) {
            (Some(prompt), _) => client.turn(prompt).await,
            (None, Some(file)) => client.event(file).await,
            (None, None) => client.converse().await,
        };
        result.and(client.await_workflows(&earlier).await)
    };
    let result = tokio::select! {
        result = work => result,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    runtime.stop().await;
    result.map(|()| ExitCode::SUCCESS)
}

impl Client {
    fn new(project: &Project, options: &Options, user: Option<User>) -> Result<Self> {
        let app = &project.app;
        let name = options
            .agent
            .trim_end_matches(".md")
            .trim_end_matches(".agent")
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default();
        let agent = app.agents.iter().find(|agent| {
            agent.slug.eq_ignore_ascii_case(name) || agent.alias.as_deref() == Some(name)
        });
        if project.has_errors() {
            project.print_problems();
        }
        ensure!(!app.agents.is_empty(), "there is no agent to run");
        let slugs: Vec<_> = app.agents.iter().map(|agent| agent.slug.as_str()).collect();
        let agent = agent
            .with_context(|| {
                format!("the app has no sound agent {name:?}; {}", suggest(name, &slugs))
            })?
            .clone();
        let (mut handler, _) = project
            .handler(Mode::Alone, Driver::Local(Arc::default()))
            .map_err(|why| anyhow!(why))?;
        let auth = routes(&agent)
            .into_iter()
            .find(|route| route.endpoint == Endpoint::Sessions)
            .map(|route| route.auth)
            .unwrap_or_default();
        ensure!(
            user.is_some() || !auth.names_users(),
            "{} needs a signed-in user; to be one, add --user NAME",
            agent.slug
        );
        handler.callers.stand_in = user;
        // Whoever runs the command owns the app, so the id that they give need not be one of ours.
        let sessions = crate::app::SessionPolicy { server_ids: false, ..agent.sessions };
        let agent = Arc::new(Agent { sessions, ..(*agent).clone() });
        Ok(Self {
            handler,
            agent,
            auth,
            session: options.session.clone().unwrap_or_else(SessionId::random),
            input: Input::default(),
        })
    }

    /// On a terminal a failed turn ends nothing; from a pipe, each line is a turn and must succeed.
    async fn converse(&mut self) -> Result<()> {
        let is_terminal = std::io::stdin().is_terminal();
        if is_terminal {
            eprintln!("Talking to {} in session {}. Ctrl-D ends.", self.agent.slug, self.session);
        }
        while let Some(line) = self.input.line("\n> ").await? {
            match if line.trim().is_empty() { Ok(()) } else { self.turn(&line).await } {
                Err(error) if is_terminal => {
                    eprintln!("{}: {error:#}", super::banner::alarming("error"))
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn event(&mut self, file: &Path) -> Result<()> {
        let text = read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
        if matches!(self.agent.trigger, Some(Trigger::Http(_))) {
            return self.post_to_trigger(text).await;
        }
        let function = self.handler.table.functions().find(|function| {
            function.kind == FunctionKind::Event && function.agent.slug == self.agent.slug
        });
        let function = function.with_context(|| {
            format!("{} has no trigger to fire; give it a prompt", self.agent.slug)
        })?;
        let is_envelope = serde_json::from_str::<Value>(&text)
            .is_ok_and(|value| value["Data"].is_object() && value["Metadata"].is_object());
        let envelope = if is_envelope {
            Envelope::parse(text.as_bytes())
        } else {
            Ok(Envelope::manual(function, Some(text.trim_end())))
        };
        let delivery = envelope
            .and_then(|envelope| payload::delivery(function, &envelope))
            .map_err(|why| anyhow!(why))?;
        self.turn(&delivery.prompt).await
    }

    async fn post_to_trigger(&mut self, body: String) -> Result<()> {
        let response = self.call(Endpoint::Trigger, "POST", "", &[], body).await?;
        let (status, text) = (response.status(), text_of(response).await?);
        ensure!(status.is_success(), "{status}: {text}");
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        match reply["approvals"].as_array().filter(|_| status == 202) {
            Some(approvals) => {
                self.follow(approvals.clone(), "0".into(), reply["run_id"].as_str()).await
            }
            None if self.agent.plan.is_some() => Ok(()),
            None => Ok(writeln!(std::io::stdout(), "{text}")?),
        }
    }

    async fn turn(&mut self, prompt: &str) -> Result<()> {
        let response = self
            .call(Endpoint::ChatStream, "POST", "", &[], json!({"prompt": prompt}).to_string())
            .await?;
        let (approvals, last_id) = self.show(response, None).await?;
        self.follow(approvals, last_id, None).await
    }

    /// Asks about each approval, and shows what the run did then, until it asks no more.
    async fn follow(
        &mut self,
        mut approvals: Vec<Value>,
        mut last_id: String,
        mut from_run: Option<&str>,
    ) -> Result<()> {
        while !approvals.is_empty() {
            for approval in &approvals {
                let decision = self.input.decide(approval).await?.with_context(|| {
                    format!(
                        "the run waits for an approval in session {}, and there is nobody to ask",
                        self.session
                    )
                })?;
                let path =
                    format!("approvals/{}", approval["approval_id"].as_str().unwrap_or_default());
                let response =
                    self.call(Endpoint::Ops, "POST", &path, &[], decision.to_string()).await?;
                accepted(response).await?;
            }
            let path = format!("{}/events", self.session);
            let response = self
                .call(
                    Endpoint::Sessions,
                    "GET",
                    &path,
                    &[("last-event-id", &last_id)],
                    String::new(),
                )
                .await?;
            (approvals, last_id) = self.show(response, from_run.take()).await?;
        }
        Ok(())
    }

    /// Prints a stream, and gives the approvals that it ended on and its last id. What comes
    /// before the run `from_run` is passed over.
    async fn show(
        &self,
        response: Response,
        mut from_run: Option<&str>,
    ) -> Result<(Vec<Value>, String)> {
        let (mut screen, mut approvals, mut last_id) =
            (Screen::new(self.agent.plan.is_none()), Vec::new(), String::new());
        let mut events = SseStream::new(response.into_body());
        while let Some(event) = events.next().await.transpose()? {
            last_id = event.id.unwrap_or(last_id);
            let event: Value = serde_json::from_str(event.data.as_deref().unwrap_or("null"))?;
            from_run.take_if(|run| event["run_id"] == *run);
            if from_run.is_some() {
                continue;
            }
            screen.show(&event)?;
            match (event["type"].as_str().unwrap_or_default(), event["status"].as_str()) {
                ("approval_request", _) => approvals.push(event),
                ("error", _) => bail!("{}", event["content"].as_str().unwrap_or_default()),
                ("done", Some("limit_reached")) => {
                    bail!("the run reached one of the agent's limits")
                }
                ("done", Some("cancelled")) => bail!("the run was cancelled"),
                _ => {}
            }
        }
        Ok((approvals, last_id))
    }

    async fn workflows(&self) -> Result<Vec<Value>> {
        if !self.agent.uses_workflows() {
            return Ok(Vec::new());
        }
        let response = self.call(Endpoint::WorkflowList, "GET", "", &[], String::new()).await?;
        let text = accepted(response).await?;
        Ok(serde_json::from_value(serde_json::from_str::<Value>(&text)?["workflows"].take())?)
    }

    /// This process drives the session's workflows, so it stays until they end. The command's
    /// status, and a plan's output, are of those that are not among the `earlier`.
    async fn await_workflows(&mut self, earlier: &[Value]) -> Result<()> {
        let mut ended = loop {
            let workflows = self.workflows().await?;
            match workflows.iter().find(|workflow| workflow["runtime_status"] == "Running") {
                Some(running) => self.answer_wait(running).await?,
                None => break workflows,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        ended.retain(|it| earlier.iter().all(|old| old["workflow_id"] != it["workflow_id"]));
        ended.sort_by(|a, b| a["created_time"].as_str().cmp(&b["created_time"].as_str()));
        for workflow in ended {
            let (status, output) = (&workflow["runtime_status"], &workflow["output"]);
            ensure!(status == "Completed", "the workflow ended as {status}: {output}");
            if self.agent.plan.is_some() {
                writeln!(std::io::stdout(), "{output:#}")?;
            }
        }
        Ok(())
    }

    /// Asks about the first thing that the workflow waits for, if there is any.
    async fn answer_wait(&mut self, workflow: &Value) -> Result<()> {
        let Some(wait) = workflow["waiting_for"].get(0) else { return Ok(()) };
        let id = workflow["workflow_id"].as_str().unwrap_or_default();
        let decision = self.input.decide(wait).await?.with_context(|| {
            format!(
                "workflow {id} waits for an approval, and there is nobody to ask; \
                 `agenthost dev` goes on with it"
            )
        })?;
        let path = match wait["approval_id"].as_str() {
            Some(approval) => format!("approvals/{approval}"),
            None => format!("workflows/{id}/events/{}", wait["event"].as_str().unwrap_or_default()),
        };
        let response = self.call(Endpoint::Ops, "POST", &path, &[], decision.to_string()).await?;
        // A deadline or another person was quicker, and the workflow goes on from that.
        if response.status() == 409 {
            eprintln!("the decision came too late: {}", text_of(response).await?);
        } else {
            accepted(response).await?;
        }
        Ok(())
    }

    async fn call(
        &self,
        endpoint: Endpoint,
        method: &str,
        rest: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Response> {
        let auth = if endpoint == Endpoint::Ops { Auth::default() } else { self.auth.clone() };
        let route = Route {
            function: String::new(),
            endpoint,
            route: String::new(),
            methods: vec![method.to_owned()],
            auth,
        };
        let request =
            Request::builder().method(method).header("x-ms-session-id", self.session.as_str());
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .body(Body::from(body))?;
        let values =
            Vec::from_iter((!rest.is_empty()).then(|| ("rest".to_owned(), rest.to_owned())));
        Ok(http::serve(
            &self.handler.workflows,
            &self.handler.callers,
            &self.agent,
            &route,
            values,
            request,
        )
        .await)
    }
}

/// The text of a success. That of any other reply is the error.
async fn accepted(response: Response) -> Result<String> {
    let (status, text) = (response.status(), text_of(response).await?);
    ensure!(status.is_success(), "{text}");
    Ok(text)
}

async fn text_of(response: Response) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_body(response.into_body(), usize::MAX).await?).into_owned())
}
