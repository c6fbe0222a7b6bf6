//! The commands, and what they print.

mod banner;
mod check;
mod import;
mod listen;
mod project;
mod serve;
mod sync;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::app::LocalSettings;
use crate::session::User;
use crate::settings::Settings;
use crate::tools::{RustTool, Tool};
use project::Project;

#[derive(Parser)]
#[command(name = "agenthost", version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the app on this machine, standing in for the Functions host
    Dev {
        #[command(flatten)]
        app: AppFolder,
        /// The port on 127.0.0.1; 0 picks a free one
        #[arg(long, default_value_t = 7071)]
        port: u16,
        /// Require this key wherever the Functions host would require one
        #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        key: Option<String>,
        /// Sign every request in as this user, but for those to ops/
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        user: Option<String>,
        /// Give that user a role; may be repeated
        #[arg(long = "role", value_name = "ROLE", requires = "user", value_delimiter = ',')]
        roles: Vec<String>,
    },
    /// Serve the Functions host as its custom handler
    Handler {
        #[command(flatten)]
        app: AppFolder,
    },
    /// Report every problem of the app, without using the network
    Check {
        #[command(flatten)]
        app: AppFolder,
        /// Print the agents, functions and problems as JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy the Python runtime's stored sessions into ours; safe to repeat
    Import {
        #[command(flatten)]
        app: AppFolder,
    },
    /// Write the bindings and the handler into the app, ready for `func start`
    Sync {
        #[command(flatten)]
        app: AppFolder,
    },
}

#[derive(Args)]
struct AppFolder {
    /// The app's folder [default: $AZURE_FUNCTIONS_AGENTS_APP_ROOT, $AzureWebJobsScriptRoot or .]
    app: Option<PathBuf>,
}

/// The `agenthost` command line, to which a handler of your own adds its tools.
#[derive(Default)]
pub struct Cli {
    tools: Vec<Arc<dyn Tool>>,
}

impl Cli {
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `tool` to every agent whose `tools` key does not exclude it.
    pub fn tool(mut self, tool: RustTool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Runs the command that the process's arguments name.
    pub fn run(self) -> ExitCode {
        let command = Arguments::parse().command;
        let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
            let result = runtime.block_on(self.execute(command));
            // A tool that blocks must not keep the process from ending.
            runtime.shutdown_background();
            result
        });
        result.unwrap_or_else(|error| {
            anstream::eprintln!("{}: {error:#}", banner::alarming("error"));
            ExitCode::FAILURE
        })
    }

    async fn execute(self, command: Command) -> anyhow::Result<ExitCode> {
        let settings = Settings::from_environment();
        start_logging(&settings, matches!(command, Command::Dev { .. } | Command::Handler { .. }));
        let open =
            |folder: AppFolder, local| Project::open(folder.app, settings, local, self.tools);
        match command {
            Command::Dev { app, port, key, user, roles } => {
                let user = user.map(|id| User { id, tenant: None, roles });
                serve::dev(open(app, LocalSettings::Read)?, port, key, user).await
            }
            Command::Handler { app } => serve::handler(open(app, LocalSettings::Ignore)?).await,
            Command::Check { app, json } => check::run(open(app, LocalSettings::Read)?, json).await,
            Command::Import { app } => import::run(open(app, LocalSettings::Read)?).await,
            Command::Sync { app } => sync::run(open(app, LocalSettings::Read)?).await,
        }
    }
}

/// Only our own lines: those of libraries may quote a URL or a body with a secret in it.
fn start_logging(settings: &Settings, is_server: bool) {
    let level =
        settings.get("AGENTHOST_LOG").and_then(|word| word.parse().ok()).unwrap_or(Level::INFO);
    // The Functions host takes every line on stderr for an error.
    let writer = if is_server {
        BoxMakeWriter::new(std::io::stdout)
    } else {
        BoxMakeWriter::new(std::io::stderr)
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    // A program built on this library may have set up its own logging.
    _ = tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("agenthost", level))
        .try_init();
}
