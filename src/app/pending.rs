//! Features that are read and checked but do not work yet. When one does, delete its row.

use std::path::PathBuf;

use super::read::agent::Draft;
use super::read::config::Config;
use super::syntax::Node;
use super::{Agent, App, Auth, Place, Problem, Trigger};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Ignored,
    /// It guards tools or replaces the loop, so running without it would be unsafe or wrong.
    RefusesRuns,
    /// The HTTP layer does this by itself.
    RefusesCallers,
}
use Effect::{Ignored, RefusesCallers, RefusesRuns};

type UsesKey = fn(&Agent) -> bool;
type FirstFile = fn(&App) -> Option<PathBuf>;

#[rustfmt::skip]
const KEYS: &[(&str, Effect, UsesKey)] = &[
    ("system_tools.dynamic_sessions_code_interpreter", Ignored, |a| a.sandbox.is_some()),
    ("system_tools.web_request", Ignored, |a| a.web_request.is_some()),
    ("subagents", Ignored, |a| !a.subagents.is_empty()),
    ("builtin_endpoints.debug_chat_ui", Ignored, |a| a.endpoints.chat_page),
    ("background", Ignored, |a| a.background),
    ("show_model", Ignored, |a| !a.show_model.is_empty()),
    ("workflows", Ignored, |a| a.workflows.is_some()),
    ("sessions.compact_at_tokens", Ignored, |a| a.sessions.compact_at_tokens.is_some()),
    ("sessions.ttl", Ignored, |a| a.sessions.ttl.is_some()),
    ("sessions.per_user", Ignored, |a| a.sessions.per_user),
    ("sessions.end_tool", Ignored, |a| a.sessions.end_tool),
    ("sessions.state_writable", Ignored, |a| a.sessions.state_writable),
    ("sessions.server_ids", RefusesRuns, |a| a.sessions.server_ids),
    ("sessions.max_turns", RefusesRuns, |a| a.sessions.max_turns.is_some()),
    ("approval", RefusesRuns, |a| !a.approval.is_empty()),
    ("tool_roles", RefusesRuns, |a| !a.tool_roles.is_empty()),
    ("team", RefusesRuns, |a| a.team.is_some()),
    ("plan", RefusesRuns, |a| a.plan.is_some()),
    ("builtin_endpoints.http_auth", RefusesCallers, |a| a.endpoints.chat_api && names_users(&a.endpoints.auth)),
    ("trigger.args.http_auth", RefusesCallers, |a| matches!(&a.trigger, Some(Trigger::Http(t)) if names_users(&t.auth))),
];

#[rustfmt::skip]
const FILES: &[(&str, FirstFile)] = &[
    ("Python tools", |app| app.python_files.first().cloned()),
    ("OpenAPI tools", |app| app.openapi_files.first().cloned()),
    ("skills", |app| app.agents.iter().find_map(|a| Some(a.skills.first()?.file.clone()))),
];

fn names_users(auth: &Auth) -> bool {
    matches!(auth, Auth::Entra(_) | Auth::Jwt(_) | Auth::Key { trust_user_header: true, .. })
}

pub fn check_agent(draft: &mut Draft, config: &Config, problems: &mut Vec<Problem>) {
    for &(key, effect, is_used) in KEYS {
        if !is_used(&draft.agent) {
            continue;
        }
        let (what, fix) = match effect {
            Ignored => (format!("`{key}`"), "the agent runs without it"),
            RefusesRuns => (format!("`{key}`"), "every run is refused until you remove it"),
            RefusesCallers => (
                "auth by `entra`, `jwt` or `trust_user_header`".to_owned(),
                "every request is refused until you use a plain `function` or `admin` key",
            ),
        };
        problems.push(
            place_of(key, draft, config).warning(format!("{what} is not supported yet"), fix),
        );
        if effect == RefusesRuns {
            draft.agent.unsupported.get_or_insert(key);
        }
    }
    for server in &draft.agent.mcp_servers {
        problems.push(server.place.warning("using an MCP server is not supported yet", WITHOUT));
    }
}

const WITHOUT: &str = "the agents run without these tools";

pub fn check_files(app: &App) -> Vec<Problem> {
    let warn = |&(what, first_file): &(&str, FirstFile)| {
        let file = first_file(app)?;
        let place = Place::start_of(file.strip_prefix(&app.root).unwrap_or(&file));
        Some(place.warning(format!("using {what} is not supported yet"), WITHOUT))
    };
    FILES.iter().filter_map(warn).collect()
}

/// Where `key` is set: in the agent's file, else in the app's, else by the key above it.
fn place_of(key: &str, draft: &Draft, config: &Config) -> Place {
    let find = |tree: &Node, file: &PathBuf, key: &str| {
        let line = key.split('.').try_fold(tree, Node::child)?.line;
        Some(Place { file: file.clone(), line })
    };
    let own = |key| find(&draft.tree, &draft.agent.place.file, key);
    let inherited = if key.ends_with(".http_auth") { "http_auth" } else { key };
    own(key)
        .or_else(|| find(&config.tree, &config.file, inherited))
        .or_else(|| own(key.split_once('.')?.0))
        .unwrap_or_else(|| draft.agent.place.clone())
}
