//! The driver for a laptop: a task for each workflow, which after a restart goes on from the log.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::perform::{Agenda, Errand};
use super::{Driver, WorkflowId, Workflows};

/// A timer does not run while the laptop sleeps, so the time is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(2);

/// It outlives a reload of the app, so that no task is begun twice.
#[derive(Default)]
pub struct LocalDriver {
    /// Each with the bell that has its agenda looked at again.
    driving: Mutex<HashMap<WorkflowId, Arc<Notify>>>,
    latest: Mutex<Weak<Workflows>>,
}

impl LocalDriver {
    pub(super) fn drive(self: &Arc<Self>, workflows: &Arc<Workflows>, id: &WorkflowId) {
        let start = || {
            let bell = Arc::new(Notify::new());
            tokio::spawn(self.clone().follow(workflows.clone(), id.clone(), bell.clone()));
            bell
        };
        self.driving.lock().entry(id.clone()).or_insert_with(start).notify_one();
    }

    async fn follow(
        self: Arc<Self>,
        mut workflows: Arc<Workflows>,
        id: WorkflowId,
        bell: Arc<Notify>,
    ) {
        let mut issued = HashSet::new();
        loop {
            let Agenda::Open { commands, wakes_at } =
                self.persist(&mut workflows, &id, Errand::default()).await
            else {
                break;
            };
            for command in commands.into_iter().filter(|command| issued.insert(command.clone())) {
                let (driver, mut workflows) = (self.clone(), workflows.clone());
                let (id, bell) = (id.clone(), bell.clone());
                tokio::spawn(async move {
                    let errand = Errand { command: Some(command), ..Errand::default() };
                    driver.persist(&mut workflows, &id, errand).await;
                    bell.notify_one();
                });
            }
            match wakes_at.map(|time| (time - Utc::now()).to_std().unwrap_or_default()) {
                Some(wait) => _ = timeout(wait.min(LONGEST_SLEEP), bell.notified()).await,
                None => bell.notified().await,
            }
        }
        self.driving.lock().remove(&id);
    }

    /// Each attempt is on the latest version of the app, which may have mended the fault.
    async fn persist(
        &self,
        workflows: &mut Arc<Workflows>,
        id: &WorkflowId,
        errand: Errand,
    ) -> Agenda {
        loop {
            if let Some(latest) = self.latest.lock().upgrade() {
                *workflows = latest;
            }
            match workflows.perform(id, &errand).await {
                Agenda::Later => sleep(PAUSE_AFTER_FAULT).await,
                agenda => return agenda,
            }
        }
    }
}

impl Workflows {
    /// Goes on with what an earlier process or version of the app left unfinished.
    pub async fn take_over(self: Arc<Self>) {
        if let Driver::Local(driver) = &self.driver {
            *driver.latest.lock() = Arc::downgrade(&self);
        }
        let mut pause = PAUSE_AFTER_FAULT;
        while let Err(error) = self.revive().await {
            tracing::warn!("unfinished workflows cannot be looked for: {error}");
            sleep(pause).await;
            pause = LONGEST_SLEEP.min(pause * 2);
            if self.is_replaced() {
                break;
            }
        }
    }

    fn is_replaced(&self) -> bool {
        matches!(&self.driver, Driver::Local(it) if !std::ptr::eq(it.latest.lock().as_ptr(), self))
    }
}
