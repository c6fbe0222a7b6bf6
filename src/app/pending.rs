//! Features that are read and checked but do not work yet. When one does, delete its row.

use std::path::Path;

use super::read::agent::Draft;
use super::read::config::Config;
use super::syntax::Node;
use super::{Agent, App, Place, Problem};

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Ignored,
    /// It guards tools or replaces the loop, so running without it would be unsafe or wrong.
    RefusesRuns,
}
use Effect::{Ignored, RefusesRuns};

type UsesKey = fn(&Agent) -> bool;
type FirstUse = fn(&App) -> Option<Place>;

#[rustfmt::skip]
const KEYS: &[(&str, Effect, UsesKey)] = &[
    ("builtin_endpoints.debug_chat_ui", Ignored, |a| a.endpoints.chat_page),
    ("workflows", Ignored, |a| a.workflows.is_some()),
    ("team", RefusesRuns, |a| a.team.is_some()),
    ("plan", RefusesRuns, |a| a.plan.is_some()),
];

#[rustfmt::skip]
const FILES: &[(&str, FirstUse)] = &[
    ("OpenAPI tools", |app| start_of(app, app.openapi_files.first()?)),
];

fn start_of(app: &App, file: &Path) -> Option<Place> {
    file.strip_prefix(&app.root).ok().map(Place::start_of)
}

pub fn check_agent(draft: &mut Draft, config: &Config, problems: &mut Vec<Problem>) {
    for &(key, effect, is_used) in KEYS {
        if !is_used(&draft.agent) {
            continue;
        }
        let fix = match effect {
            Ignored => "the agent runs without it",
            RefusesRuns => "every run is refused until you remove it",
        };
        problems.push(
            place_of(key, draft, config).warning(format!("`{key}` is not supported yet"), fix),
        );
        if effect == RefusesRuns {
            draft.agent.unsupported.get_or_insert(key);
        }
    }
}

pub fn check_files(app: &App) -> Vec<Problem> {
    let warn = |&(what, first_use): &(&str, FirstUse)| {
        let message = format!("using {what} is not supported yet");
        Some(first_use(app)?.warning(message, "the agents run without them"))
    };
    FILES.iter().filter_map(warn).collect()
}

/// Where `key` is set: in the agent's file, else in the app's, else by the key above it.
fn place_of(key: &str, draft: &Draft, config: &Config) -> Place {
    let find = |tree: &Node, file: &Path, key: &str| {
        let line = key.split('.').try_fold(tree, Node::child)?.line;
        Some(Place { file: file.to_owned(), line })
    };
    let own = |key| find(&draft.tree, &draft.agent.place.file, key);
    own(key)
        .or_else(|| find(&config.tree, &config.file, key))
        .or_else(|| own(key.split_once('.')?.0))
        .unwrap_or_else(|| draft.agent.place.clone())
}

#[cfg(test)]
mod tests {
    use crate::app::tests::{agent_file, all_lines, load};

    #[test]
    fn a_pending_guard_refuses_runs_and_other_features_only_warn() {
        let app = load(&[
            ("a.agent.md", &agent_file("team: {pattern: handoff, members: [b]}")),
            ("b.agent.md", &agent_file("builtin_endpoints: {debug_chat_ui: true}")),
        ]);
        let unsupported: Vec<_> = app.agents.iter().map(|agent| agent.unsupported).collect();
        assert_eq!(unsupported, [Some("team"), None]);
        assert_eq!(
            all_lines(&app),
            [
                "a.agent.md:4 warning: `team` is not supported yet => every run is refused until you remove it",
                "b.agent.md:4 warning: `builtin_endpoints.debug_chat_ui` is not supported yet => the agent runs without it",
            ]
        );
    }
}
