mod bindings;
mod envelopes;
mod host_json;
mod package;
mod sync;
mod table;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::bindings::{Function, functions};
use crate::app::*;

const ADMIN: Auth = Auth::Key { admin: true, trust_user_header: false };
const KEY: Auth = Auth::Key { admin: false, trust_user_header: false };

fn agent(slug: &str) -> Agent {
    let place = Place { file: format!("{slug}.agent.md").into(), line: 1 };
    Agent { slug: slug.into(), place, timeout: Duration::from_secs(900), ..Agent::default() }
}

fn chat_agent(slug: &str) -> Agent {
    Agent { endpoints: Endpoints { chat_api: true, ..Endpoints::default() }, ..agent(slug) }
}

/// `route` is such as `GET,POST orders/{id}`.
fn http_agent(slug: &str, route: &str, auth: Auth) -> Agent {
    let (methods, route) = route.split_once(' ').unwrap();
    let methods = methods.split_terminator(',').map(str::to_owned).collect();
    let place = Place { line: 5, ..agent(slug).place };
    let trigger = HttpTrigger { place, route: route.into(), methods, auth };
    Agent { trigger: Some(Trigger::Http(trigger)), ..agent(slug) }
}

fn event_agent(slug: &str, kind: &str, args: Value) -> Agent {
    let trigger = EventTrigger {
        place: Place { line: 4, ..agent(slug).place },
        kind: EVENT_KINDS.iter().find(|known| known.name == kind).unwrap(),
        args: args.as_object().unwrap().clone(),
        include_content: false,
    };
    Agent { trigger: Some(Trigger::Event(trigger)), ..agent(slug) }
}

fn app(agents: impl IntoIterator<Item = Agent>) -> App {
    App { agents: agents.into_iter().map(Arc::new).collect(), ..App::default() }
}

fn app_in(folder: &tempfile::TempDir, agents: impl IntoIterator<Item = Agent>) -> App {
    App { root: folder.path().into(), ..app(agents) }
}

/// The function of the agent's trigger.
fn trigger_function(agent: Agent) -> Function {
    let (functions, problems) = functions(&app([agent]));
    functions.into_iter().find(Function::is_trigger).unwrap_or_else(|| panic!("{problems:?}"))
}

fn write(folder: &tempfile::TempDir, file: &str, content: impl AsRef<[u8]>) {
    let path = folder.path().join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}
