//! Workflows: one pure state machine, its log, and the two drivers that keep it moving.
//!
//! The log is the truth about a workflow. A driver only schedules: it is told which commands are
//! open and when to call again, and may repeat itself or start over without harm.

mod addressee;
mod agent_task;
mod binding;
mod control;
pub mod durable;
mod id;
mod local;
mod machine;
mod model_tools;
mod perform;
mod record;
mod start;
mod status;
#[cfg(test)]
mod tests;
mod tool_task;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

pub use binding::problems;
pub use control::{Ending, no_such_workflow};
pub use id::WorkflowId;
pub use local::LocalDriver;
pub use record::Start;

use crate::run::{Orchestrator, RunError, Runtime};
use crate::session::{Cache, Log};
use record::Record;

pub struct Workflows {
    pub runtime: Arc<Runtime>,
    logs: Cache<Record>,
    driver: Driver,
    /// When a task that missed its tool last had the Python files imported again.
    imported_at: Mutex<Option<Instant>>,
}

pub enum Driver {
    /// In this process, for a laptop. In Azure nothing would wake it.
    Local(Arc<LocalDriver>),
    Durable(durable::DurableDriver),
}

/// How urgently a driver is told of a workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Nudge {
    /// Its log has changed, or is gone.
    Wake,
    /// Only to see that it is still being driven.
    Check,
}

impl Workflows {
    pub fn new(runtime: Arc<Runtime>, driver: Driver) -> Arc<Self> {
        let logs = Cache::new(runtime.sessions.store.clone());
        let workflows = Arc::new(Self { runtime, logs, driver, imported_at: Mutex::default() });
        workflows.runtime.set_orchestrator(&(workflows.clone() as Arc<dyn Orchestrator>));
        workflows
    }

    fn open(&self, id: &WorkflowId) -> Arc<Log<Record>> {
        self.logs.open(id, || id.log(&self.runtime.sessions.paths))
    }

    async fn nudge(self: &Arc<Self>, id: &WorkflowId, nudge: Nudge) -> Result<(), RunError> {
        match &self.driver {
            Driver::Local(driver) => {
                driver.drive(self, id);
                Ok(())
            }
            Driver::Durable(driver) => driver.nudge(&self.runtime, id, nudge).await,
        }
    }
}
