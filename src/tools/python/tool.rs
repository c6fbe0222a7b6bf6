//! One Python tool, and how its call finds a worker that will run it.

use std::sync::Weak;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::Python;
use super::launch::Purpose;
use super::protocol::{Described, Done};
use super::requests::serve;
use super::worker::{Call, Worker};
use crate::app::Place;
use crate::session::ToolResult;
use crate::tools::schema::tool_spec;
use crate::tools::{Tool, ToolContext, ToolSpec, failed, interrupted, succeeded};

/// A worker that cannot start a call for this long is blocked by another one.
const STALL: Duration = Duration::from_millis(500);
/// With so many alive, a call waits for a blocked worker rather than start one more.
const MAX_WORKERS: usize = 4;
/// Of workers that die before they start a call.
const MAX_DEATHS: usize = 3;
const UNAVAILABLE: &str =
    "the tool is not available, and did not run. The cause is in the app's log.";

/// Unless it is running, none of the tool's code has run, and another worker may have the call.
enum Start {
    Running,
    Blocked,
    Died,
}

pub struct PythonTool {
    spec: ToolSpec,
    pub place: Place,
    python: Weak<Python>,
}

impl PythonTool {
    pub fn new(described: &Described, python: Weak<Python>) -> Self {
        let Described {
            name,
            description,
            parameters,
            idempotent,
            needs_approval,
            takes_context,
            at,
        } = described.clone();
        let accepted = tool_spec(&name, &description, &parameters);
        // Not renamed: instructions and guards quote the name, and `check` reports a bad one.
        let spec = ToolSpec {
            name,
            source_name: None,
            idempotent,
            needs_approval,
            takes_context,
            ..accepted
        };
        Self { spec, place: at.place(), python }
    }

    /// The run may know this tool from the record, or from an earlier worker.
    fn is_run_by(&self, worker: &Worker) -> bool {
        let mut namesakes = worker.catalog.tools.iter().filter(|tool| tool.name == self.spec.name);
        let (Some(live), None) = (namesakes.next(), namesakes.next()) else { return false };
        // The run must not have skipped a guard that the tool has now.
        live.needs_approval <= self.spec.needs_approval
            && live.idempotent >= self.spec.idempotent
            && live.takes_context == self.spec.takes_context
    }

    async fn start(&self, python: &Python, worker: &Worker, call: &mut Call) -> Start {
        loop {
            if let Ok(started) = timeout(STALL, call.start()).await {
                return if started { Start::Running } else { Start::Died };
            }
            if worker.is_retired() || python.alive.len() < MAX_WORKERS {
                worker.retire(&self.spec.name, "another call blocks it, and this one cannot start");
                return Start::Blocked;
            }
        }
    }
}

#[async_trait]
impl Tool for PythonTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Map<String, Value>, context: ToolContext) -> ToolResult {
        let Some(python) = self.python.upgrade() else { return failed(UNAVAILABLE) };
        let (name, mut deaths) = (&self.spec.name, 0);
        while deaths < MAX_DEATHS
            && let Ok(worker) = python.worker(Purpose::Serve).await
        {
            if !self.is_run_by(&worker) {
                tracing::error!(tool = name, "Python no longer has this tool as the run knows it");
                break;
            }
            let Some(mut call) =
                worker.offer(name, &arguments, self.spec.takes_context.then_some(&context))
            else {
                deaths += 1;
                continue;
            };
            match self.start(&python, &worker, &mut call).await {
                Start::Running => {
                    return match serve(call, &context.shared).await {
                        Some(done) if done.succeeded => success(done, &context),
                        Some(done) => failed(python.secrets().hide(&done.text)),
                        None => interrupted("the Python process ended during the call"),
                    };
                }
                Start::Blocked => {}
                Start::Died => deaths += 1,
            }
        }
        failed(UNAVAILABLE)
    }
}

fn success(done: Done, context: &ToolContext) -> ToolResult {
    match done.state.as_deref().map(serde_json::from_str) {
        Some(Ok(changed)) => context.change_state(|state| *state = changed),
        Some(Err(error)) => {
            return failed(format!("the tool ran, but its state cannot be saved: {error}"));
        }
        None => {}
    }
    succeeded(done.text)
}
