//! All the tools of an app, and the share of each agent.

use std::sync::Arc;

use super::Tool;
use super::mcp::McpServers;
use super::system::{Role, SystemTools};
use crate::app::{Agent, App, Subagent};
use crate::azure::Identities;

pub struct Toolbox {
    system: SystemTools,
    rust: Vec<Arc<dyn Tool>>,
    mcp: McpServers,
}

/// What one agent has for one run.
#[derive(Default)]
pub struct Toolset {
    pub tools: Vec<Arc<dyn Tool>>,
    /// To follow the agent's instructions.
    pub guidance: String,
}

impl Toolbox {
    /// Starts no process and uses no network.
    pub fn new(app: Arc<App>, identities: Arc<Identities>, rust: Vec<Arc<dyn Tool>>) -> Self {
        let mcp = McpServers::new(&app, &identities);
        Self { system: SystemTools::new(&app, &identities), rust, mcp }
    }

    /// The names of the agent's tools, as far as they are known without the network.
    pub fn names(&self, agent: &Agent) -> Vec<String> {
        let local = self.local(agent, Role::Main).into_iter().map(|tool| tool.spec().name.clone());
        local.chain(agent.subagents.iter().map(Subagent::tool_name)).collect()
    }

    /// An `unattended` run has no user to tell of a missing tool, and will be redelivered.
    /// The error is safe to show the caller.
    pub async fn for_agent(
        &self,
        agent: &Agent,
        role: Role,
        unattended: bool,
    ) -> Result<Toolset, String> {
        let mut tools = self.local(agent, role);
        let taken = || {
            let mut names = self.names(agent);
            // The loop adds this one.
            names.extend(agent.sessions.end_tool.then(|| "end_conversation".to_owned()));
            names
        };
        tools.extend(self.mcp.for_agent(agent, unattended, taken).await?);
        Ok(Toolset { tools, guidance: self.system.guidance(agent).to_owned() })
    }

    /// The agent's tools but for those of MCP servers.
    fn local(&self, agent: &Agent, role: Role) -> Vec<Arc<dyn Tool>> {
        let mut tools = self.own(agent);
        tools.extend(self.system.tools(agent, role));
        tools
    }

    /// The tools that the app's author wrote, less those that the agent excludes.
    fn own(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        let Some(filter) = &agent.tools else { return Vec::new() };
        let all = self.rust.iter();
        all.filter(|tool| !filter.exclude.contains_key(&tool.spec().name)).cloned().collect()
    }
}
