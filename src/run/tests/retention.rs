//! An erasure leaves nothing that only the erased log could have found.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use super::world::{Fault, World, name};
use super::*;
use crate::app::Agent;
use crate::run::{Orchestrator, Origin};
use crate::session::WorkflowRef;
use crate::tools::Toolset;

/// Notes the digest of each session whose workflows it is told to erase.
#[derive(Default)]
struct Erasures(Mutex<Vec<String>>);

#[async_trait]
impl Orchestrator for Erasures {
    async fn toolset(self: Arc<Self>, _: &Agent, _: Origin) -> Result<Toolset, RunError> {
        unreachable!()
    }

    async fn start_plan(
        self: Arc<Self>,
        _: &Agent,
        _: Origin,
        _: Value,
    ) -> Result<Value, RunError> {
        unreachable!()
    }

    async fn unpark(self: Arc<Self>, _: &WorkflowRef) -> Result<(), RunError> {
        unreachable!()
    }

    async fn has_active(&self, _: &str, _: &str) -> Result<bool, RunError> {
        Ok(false)
    }

    async fn erase(self: Arc<Self>, _: &str, session_digest: &str) -> Result<(), RunError> {
        self.0.lock().push(session_digest.to_owned());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn an_erasure_that_cannot_read_the_log_fails_and_its_repeat_finds_the_workflows() {
    let (world, erasures) = (World::new(""), Arc::new(Erasures::default()));
    let instance = world.start();
    instance.runtime.set_orchestrator(&(erasures.clone() as _));
    instance.answer("T").await;
    let digest = instance.log("s").digest(&world.session("s").await);

    world.strike("read", "sessions/", Fault::Fail);
    let refusal = Code::Storage.because("the store is down");
    assert_eq!(instance.runtime.erase(&name("s")).await, Err(refusal));

    assert_eq!(instance.runtime.erase(&name("s")).await, Ok(true));
    assert_eq!(*erasures.0.lock(), [digest.clone(), digest]);
}
