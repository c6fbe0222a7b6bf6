//! A team in which one agent at a time holds the conversation, and may pass it on.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::agent_loop::{Stop, Worker};
use super::calls::Callable;
use super::error::RunError;
use crate::app::{Team, TeamPattern};
use crate::session::{Call, HANDOFF_PREFIX, Run, Session, Step, ThreadName, ToolResult};
use crate::tools::{Tool, ToolContext, ToolSpec, failed, succeeded};

impl Worker<'_> {
    pub async fn hand_around(&self) -> Result<Stop, RunError> {
        loop {
            let holder = self
                .claim
                .read(|session, run| self.holder(session, run).map(str::to_owned))
                .await?;
            let agent = holder.map_or(Ok(self.root), |slug| self.member(&slug))?;
            match self.colleague(agent, ThreadName::MAIN.clone(), None).drive().await? {
                Stop::HandedOff => {}
                stop => return Ok(stop),
            }
        }
    }

    fn handoff_team(&self) -> Option<&Team> {
        self.root
            .team
            .as_ref()
            .filter(|team| team.pattern == TeamPattern::Handoff && self.thread.is_main())
    }

    /// Whoever was last handed the conversation, in this turn or an earlier one.
    pub fn holder<'s>(&'s self, session: &'s Session, run: &Run) -> Option<&'s str> {
        let team = self.handoff_team()?;
        // The agent that hands over first sees its step's other calls through.
        let is_through = |of: &Run, step: &Step| {
            of.id != run.id || step.calls.iter().all(|call| call.finished.is_some())
        };
        let steps = session
            .runs
            .iter()
            .flat_map(|of| of.main.steps.iter().filter(move |step| is_through(of, step)));
        let last = steps.rev().find_map(Step::handoff);
        Some(
            last.filter(|slug| team.members.iter().any(|member| member == slug))
                .unwrap_or(&self.root.slug),
        )
    }

    pub fn handoff_tools(&self, run: &Run) -> Vec<Arc<dyn Tool>> {
        let Some(team) = self.handoff_team() else { return Vec::new() };
        let is_spent = self.has_last_round(run);
        let others =
            team.members.iter().chain([&self.root.slug]).filter(|slug| **slug != self.agent.slug);
        let tool = |agent: &Arc<crate::app::Agent>| {
            let spec = ToolSpec {
                name: format!("{HANDOFF_PREFIX}{}", agent.slug),
                description: format!(
                    "Hands the conversation to {}, who answers from then on. {}",
                    agent.slug, agent.description
                ),
                parameters: json!({"type": "object", "properties": {}}),
                idempotent: true,
                ..ToolSpec::default()
            };
            Arc::new(Handoff { spec, is_spent }) as _
        };
        others.filter_map(|slug| self.runtime.app.agent(slug)).map(tool).collect()
    }

    /// The last round's speaker has tried to pass the conversation on, and now must answer.
    pub fn is_out_of_rounds(&self, run: &Run) -> bool {
        let was_refused = |step: &Step| {
            step.handoff().is_none()
                && step.calls.iter().any(|call| call.asked.name.starts_with(HANDOFF_PREFIX))
        };
        self.has_last_round(run) && run.main.steps.last().is_some_and(was_refused)
    }

    /// The conversation can go to one agent only, and the model must not be told otherwise.
    pub(super) fn is_second_handoff(&self, step: &Step, call: &Call, tools: &[Callable]) -> bool {
        let is_handoff = |call: &&Call| {
            let name = &call.asked.name;
            name.starts_with(HANDOFF_PREFIX) && tools.iter().any(|tool| tool.spec().name == *name)
        };
        let mut later = step.calls.iter().filter(is_handoff).skip(1);
        self.handoff_team().is_some() && later.any(|other| std::ptr::eq(other, call))
    }

    fn has_last_round(&self, run: &Run) -> bool {
        self.handoff_team().is_some_and(|team| {
            run.main.steps.iter().filter_map(Step::handoff).count() + 1 >= team.max_rounds()
        })
    }
}

/// It does nothing itself: its call in the log is what moves the conversation.
struct Handoff {
    spec: ToolSpec,
    is_spent: bool,
}

#[async_trait]
impl Tool for Handoff {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, _: Map<String, Value>, _: ToolContext) -> ToolResult {
        if self.is_spent {
            return failed(
                "the conversation has been handed over too often. Answer the user yourself.",
            );
        }
        succeeded(format!(
            "The conversation is now with {}.",
            self.spec.name.trim_start_matches(HANDOFF_PREFIX)
        ))
    }
}
