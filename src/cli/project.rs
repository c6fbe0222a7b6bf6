//! An app with all that a command needs beside it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use crate::app::{App, LocalSettings, Problem};
use crate::azure::Identities;
use crate::functions::bindings::{Function, functions};
use crate::model::{self, Fallback};
use crate::net::Net;
use crate::run::Runtime;
use crate::session::Sessions;
use crate::settings::Settings;
use crate::store::Location;
use crate::tools::{Tool, Toolbox};

pub(super) struct Project {
    pub app: Arc<App>,
    pub functions: Vec<Function>,
    pub tools: Arc<Toolbox>,
    /// Those of the files, of the bindings and of the tools.
    pub problems: Vec<Problem>,
    identities: Arc<Identities>,
}

impl Project {
    /// Reads the app's files. It starts no process and uses no network.
    pub fn open(
        folder: Option<PathBuf>,
        settings: Settings,
        local: LocalSettings,
        rust_tools: Vec<Arc<dyn Tool>>,
    ) -> anyhow::Result<Self> {
        let named = ["AZURE_FUNCTIONS_AGENTS_APP_ROOT", "AzureWebJobsScriptRoot"]
            .map(|name| settings.get(name));
        let folder = folder.or(named.into_iter().flatten().next().map(PathBuf::from));
        let root = std::path::absolute(folder.unwrap_or(".".into()))
            .context("cannot find the app's folder")?;
        let app = Arc::new(App::load(&root, settings, local));
        let (functions, binding_problems) = functions(&app);
        let problems = app.problems.iter().cloned().chain(binding_problems).collect();
        let identities = Arc::new(Identities::new(&app.settings, Net::default()));
        let tools = Arc::new(Toolbox::new(app.clone(), identities.clone(), rust_tools));
        Ok(Self { app, functions, tools, problems, identities })
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }

    pub fn print_problems(&self) {
        for problem in &self.problems {
            anstream::eprintln!("{}\n", problem.render(&self.app.root));
        }
    }

    /// The error says why no agent can be served.
    pub fn runtime(&self, fallback: Fallback) -> Result<(Arc<Runtime>, Location), String> {
        if self.app.broken {
            return Err("the app's configuration is broken, so no agent is served; `agenthost check` says why".into());
        }
        let settings = &self.app.settings;
        let location = Location::from_settings(settings, &self.app.root)?;
        let sessions = Sessions::new(location.open(&self.identities), settings);
        let model = model::from_settings(settings, &self.identities, fallback);
        Ok((Runtime::new(self.app.clone(), sessions, model, self.tools.clone()), location))
    }
}
