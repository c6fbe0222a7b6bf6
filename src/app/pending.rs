//! Features that are read and checked but do not work yet. When one does, delete its row.

use std::path::Path;

use super::read::agent::Draft;
use super::read::config::Config;
use super::syntax::Node;
use super::{Agent, Place, Problem};

type UsesKey = fn(&Agent) -> bool;

const KEYS: &[(&str, UsesKey)] = &[("builtin_endpoints.debug_chat_ui", |a| a.endpoints.chat_page)];

pub fn check_agent(draft: &Draft, config: &Config, problems: &mut Vec<Problem>) {
    for &(key, _) in KEYS.iter().filter(|(_, is_used)| is_used(&draft.agent)) {
        let message = format!("`{key}` is not supported yet");
        problems.push(place_of(key, draft, config).warning(message, "the agent runs without it"));
    }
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
