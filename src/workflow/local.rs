//! The driver for a laptop: a task for each workflow, which after a restart goes on from the log.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::perform::{Agenda, Errand};
use super::{Driver, WorkflowId, Workflows};

/// A timer does not run while the laptop sleeps, so the time is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct LocalDriver {
    driving: Mutex<HashSet<WorkflowId>>,
}

impl LocalDriver {
    pub(super) fn drive(&self, workflows: &Arc<Workflows>, id: &WorkflowId) {
        if self.driving.lock().insert(id.clone()) {
            tokio::spawn(drive(workflows.clone(), id.clone()));
        }
    }
}

impl Workflows {
    /// Goes on with what an earlier process left unfinished, once the store can be reached.
    pub async fn revive_at_start(self: Arc<Self>) {
        let mut pause = PAUSE_AFTER_FAULT;
        while let Err(error) = self.revive().await {
            tracing::warn!("unfinished workflows cannot be looked for: {error}");
            sleep(pause).await;
            pause = LONGEST_SLEEP.min(pause * 2);
        }
    }
}

async fn drive(workflows: Arc<Workflows>, id: WorkflowId) {
    let (log, mut issued) = (workflows.open(&id), HashSet::new());
    loop {
        let changed = log.changed.notified();
        let Agenda::Open { commands, wakes_at } = persist(&workflows, &id, Errand::default()).await
        else {
            break;
        };
        for command in commands.into_iter().filter(|command| issued.insert(command.clone())) {
            let (workflows, id, errand) = (
                workflows.clone(),
                id.clone(),
                Errand { command: Some(command), ..Errand::default() },
            );
            tokio::spawn(async move { persist(&workflows, &id, errand).await });
        }
        match wakes_at.map(|time| (time - Utc::now()).to_std().unwrap_or_default()) {
            Some(wait) => _ = timeout(wait.min(LONGEST_SLEEP), changed).await,
            None => changed.await,
        }
    }
    if let Driver::Local(driver) = &workflows.driver {
        driver.driving.lock().remove(&id);
    }
}

async fn persist(workflows: &Arc<Workflows>, id: &WorkflowId, errand: Errand) -> Agenda {
    loop {
        match workflows.perform(id, &errand).await {
            Agenda::Later => sleep(PAUSE_AFTER_FAULT).await,
            agenda => return agenda,
        }
    }
}
