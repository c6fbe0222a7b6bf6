//! Carries out a step's tool calls: all at once, each written down before it runs and as it ends.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use super::agent_loop::{Stop, Worker};
use super::error::{Code, RunError, timed_out};
use super::next::{Action, action};
use super::tool_call::cut;
use crate::app::Agent;
use crate::session::{Call, CallRef, Ending, Event, Run, Session, ToolResult};
use crate::telemetry::Span;
use crate::tools::{Tool, ToolSpec, failed, parse_arguments, schema_of, succeeded, unknown};

pub(super) enum Callable {
    Tool(Arc<dyn Tool>),
    Delegate(Arc<Agent>, ToolSpec),
}

impl Callable {
    pub fn spec(&self) -> &ToolSpec {
        match self {
            Self::Tool(tool) => tool.spec(),
            Self::Delegate(_, spec) => spec,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Delegation {
    /// The whole task. The specialist sees nothing else of this conversation.
    task: String,
}

/// Calls that wait for approval; those listed have not asked for it yet.
type Waiting = Option<Vec<(CallRef, Vec<String>)>>;

#[derive(Default)]
struct Plan<'t> {
    /// The starts of `work` that need not wait their turn, and the results of calls that will not run.
    events: Vec<Event>,
    answered: Vec<CallRef>,
    work: Vec<(CallRef, &'t Callable, Map<String, Value>)>,
    waiting: Waiting,
}

impl Worker<'_> {
    /// A delegate has no delegates of its own, so agents may name each other.
    pub fn delegates(&self) -> impl Iterator<Item = Callable> {
        self.agent
            .subagents
            .iter()
            .filter(|_| self.thread.is_main() || self.thread.is_speech())
            .filter_map(|subagent| {
                let agent = self.runtime.app.agent(&subagent.slug)?;
                let spec = ToolSpec {
                    name: subagent.tool_name(),
                    description: subagent.when.clone().unwrap_or_else(|| agent.description.clone()),
                    parameters: schema_of::<Delegation>(),
                    // Its steps are in the same ledger, so running it again only resumes it.
                    idempotent: true,
                    ..ToolSpec::default()
                };
                Some(Callable::Delegate(agent.clone(), spec))
            })
    }

    pub async fn call_tools(&self, tools: &[Callable]) -> Result<Waiting, RunError> {
        let mut plan = self.claim.read(|_, run| self.plan(run, tools)).await?;
        if !plan.events.is_empty() {
            // A late result or another delegate's calls may reach the log before this write does.
            let plan_again = |_: &Session, run: &Run| {
                plan = self.plan(run, tools);
                Some(std::mem::take(&mut plan.events))
            };
            self.claim.write_if(plan_again).await?;
            self.claim.audit(&plan.answered).await;
        }
        let Plan { work, mut waiting, .. } = plan;
        let calls = work.into_iter().map(|(at, callable, arguments)| match callable {
            Callable::Tool(tool) => {
                self.run_tool(at, tool.clone(), arguments).map(|done| done.map(|()| None)).boxed()
            }
            Callable::Delegate(agent, _) => self.run_delegate(at, agent, arguments),
        });
        for unasked in join_all(calls).await {
            if let Some(unasked) = unasked? {
                waiting.get_or_insert_default().extend(unasked);
            }
        }
        Ok(waiting)
    }

    fn plan<'t>(&self, run: &Run, tools: &'t [Callable]) -> Plan<'t> {
        let (mut plan, mut budget) = (Plan::default(), self.budget(run));
        for (at, call) in run.unanswered(&self.thread) {
            let name = &call.asked.name;
            let callable = tools.iter().find(|tool| tool.spec().name == *name);
            let action = callable.map(Callable::spec).map_or_else(
                || Action::Answer(no_such_tool(call, tools)),
                |spec| {
                    let needs_approval = spec.needs_approval
                        || self.rules(spec, |agent| &agent.approval).next().is_some();
                    action(
                        run,
                        &run.steps(&self.thread)[at.step],
                        call,
                        spec,
                        needs_approval,
                        budget,
                    )
                },
            );
            let deciders = callable.and_then(|tool| self.deciders(tool.spec()));
            let action = match action {
                Action::AwaitApproval if deciders.as_ref().is_some_and(Vec::is_empty) => {
                    Action::Answer(failed(
                        "no role may approve this call: the agents' approval rules have none in common.",
                    ))
                }
                _ if self.is_second_handoff(&run.steps(&self.thread)[at.step], call, tools) => {
                    Action::Answer(failed("only the first handoff of a step counts."))
                }
                action => action,
            };
            budget.calls -= isize::from(call.started.is_none());
            match action {
                Action::Answer(result) => {
                    plan.events.push(Event::ToolFinished {
                        run: run.id.clone(),
                        call: at.clone(),
                        result,
                    });
                    plan.answered.push(at);
                }
                Action::AwaitApproval => {
                    let unasked =
                        call.approval.is_none().then(|| (at, deciders.unwrap_or_default()));
                    plan.waiting.get_or_insert_default().extend(unasked);
                }
                Action::Run(arguments) => {
                    if callable.is_some_and(|tool| !tool.spec().takes_context) {
                        plan.events
                            .push(Event::ToolStarted { run: run.id.clone(), call: at.clone() });
                    }
                    plan.work.extend(callable.map(|callable| (at, callable, arguments)));
                }
            }
        }
        plan
    }

    /// The roles that decide on `tool`, if this agent or its caller names any. There is one
    /// decision, so it takes a role that each such rule accepts.
    fn deciders(&self, tool: &ToolSpec) -> Option<Vec<String>> {
        let rules = self.rules(tool, |agent| &agent.approval).filter(|roles| !roles.is_empty());
        rules
            .cloned()
            .reduce(|shared, rule| shared.into_iter().filter(|role| rule.contains(role)).collect())
    }

    fn run_delegate<'f>(
        &'f self,
        at: CallRef,
        agent: &'f Agent,
        arguments: Map<String, Value>,
    ) -> BoxFuture<'f, Result<Waiting, RunError>> {
        async move {
            let task = match parse_arguments(arguments) {
                Ok(Delegation { task }) => task,
                Err(refusal) => return self.end_delegation(at, refusal).await,
            };
            let deadline = self.deadline.min(Instant::now() + agent.timeout);
            let mut span = Span::delegate(&agent.slug, &task, agent.timeout);
            let delegate =
                Worker { deadline, ..self.colleague(agent, at.delegate_thread(), Some(task)) };
            let stop = timeout_at(deadline, span.around(delegate.drive())).await;
            let stop = stop.unwrap_or_else(|_| Err(timed_out()));
            span.settle(&stop, |error| error.code.word());
            let result = match stop {
                Ok(Stop::AwaitsApproval(unasked)) => return Ok(Some(unasked)),
                Ok(stop) => delegate.delegated_answer(&stop).await?,
                Err(error) => self.delegate_failed(agent, error)?,
            };
            span.end_delegate(&result);
            self.end_delegation(at, cut(result, self.agent.limits.max_tool_output_bytes)).await
        }
        .boxed()
    }

    async fn delegated_answer(&self, stop: &Stop) -> Result<ToolResult, RunError> {
        let text = self.claim.read(|_, run| run.last_text(&self.thread).to_owned()).await?;
        if text.is_empty() && !matches!(stop, Stop::Finished(Ending::Completed)) {
            return Ok(failed("the specialist reached a limit before it could answer."));
        }
        Ok(succeeded(text))
    }

    /// What the model is told, unless `error` ends the caller's run too.
    fn delegate_failed(&self, agent: &Agent, error: RunError) -> Result<ToolResult, RunError> {
        if matches!(error.code, Code::Storage | Code::Interrupted)
            || Instant::now() >= self.deadline
        {
            return Err(error);
        }
        tracing::warn!(agent = agent.slug, run = self.claim.run, "a delegate failed: {error}");
        let what = if error.code == Code::Timeout { "ran out of time" } else { "failed" };
        Ok(failed(format!(
            "the specialist {what} before it could answer. Some of its work may be done."
        )))
    }

    /// Unlike a tool's result, this needs the claim: a new holder may be driving the same delegate.
    async fn end_delegation(&self, at: CallRef, result: ToolResult) -> Result<Waiting, RunError> {
        let mut ended = Vec::new();
        let end = |_: &Session, run: &Run| {
            // Nobody will resume its thread, and a call that it began must not be made again.
            let open = run.unanswered(&at.delegate_thread()).into_iter();
            ended = open.filter_map(|(at, call)| call.started.and(Some(at))).collect();
            ended.push(at.clone());
            let finished = |call: &CallRef| Event::ToolFinished {
                run: run.id.clone(),
                call: call.clone(),
                result: if *call == at { result.clone() } else { unknown() },
            };
            Some(ended.iter().map(finished).collect())
        };
        self.claim.write_if(end).await?;
        self.claim.audit(&ended).await;
        Ok(None)
    }
}

fn no_such_tool(call: &Call, tools: &[Callable]) -> ToolResult {
    if call.started.is_some() {
        return unknown();
    }
    let names: Vec<_> = tools.iter().map(|tool| tool.spec().name.as_str()).collect();
    let choice = if names.is_empty() {
        "There are no tools".into()
    } else {
        format!("The tools are: {}", names.join(", "))
    };
    failed(format!("there is no tool named {:?}. {choice}.", call.asked.name))
}
