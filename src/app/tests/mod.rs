//! Apps written to a temporary folder and loaded as a user's would be.

mod files;
mod messages;
mod properties;
mod rendering;
mod schemas;
mod values;

use std::fs;

use tempfile::TempDir;

use super::{Agent, App, LocalSettings, Problem};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn folder(files: Pairs<'_>) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn load_from(root: &TempDir, settings: Pairs<'_>) -> App {
    App::load(root.path(), settings.iter().copied().collect(), LocalSettings::Read)
}

fn load_with(files: Pairs<'_>, settings: Pairs<'_>) -> App {
    load_from(&folder(files), settings)
}

pub fn load(files: Pairs<'_>) -> App {
    load_with(files, &[])
}

/// A sound agent with `keys` from line 4 on.
pub fn agent_file(keys: &str) -> String {
    let has_entry = keys.contains("builtin_endpoints") || keys.contains("trigger:");
    let entry = if has_entry { "" } else { "builtin_endpoints: {chat_api: true}\n" };
    format!("---\nname: A\ndescription: B\n{keys}\n{entry}---\nHelp.\n")
}

/// The agent with these keys, in an app that must have no error.
fn agent_with(keys: &str, config: &str, settings: Pairs<'_>) -> Agent {
    let files = [("a.agent.md", &*agent_file(keys)), ("agents.config.yaml", config)];
    let app = load_with(&files, settings);
    assert!(!app.problems.iter().any(Problem::is_error), "{:#?}", lines(&app));
    Agent::clone(&app.agents[0])
}

pub fn lines(app: &App) -> Vec<String> {
    let line = |problem: &Problem| {
        let Problem { place, message, fix, .. } = problem;
        let severity = if problem.is_error() { "error" } else { "warning" };
        format!("{}:{} {severity}: {message} => {fix}", place.file.display(), place.line)
    };
    app.problems.iter().map(line).collect()
}

fn slugs(app: &App) -> Vec<&str> {
    app.agents.iter().map(|agent| agent.slug.as_str()).collect()
}
