//! `import`: copies the sessions that the Python runtime stored into our logs.

mod copy;
mod source;
#[cfg(test)]
mod tests;
mod transcript;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anstream::println;
use anyhow::{anyhow, ensure};
use futures::{StreamExt, TryStreamExt};

use super::banner::count;
use super::project::Project;
use crate::app::{Agent, App, Auth};
use crate::http::routes::{Endpoint, routes};
use crate::session::{Owner, SessionName, Sessions, app_name};
use crate::store::Location;
use copy::{Copied, copy};
use source::{Source, session_id};
use transcript::Repairs;

const AT_ONCE: usize = 8;

#[derive(Debug)]
enum Outcome {
    Imported(Repairs),
    /// The reason, which may hold for thousands of files.
    Passed(&'static str),
    /// The reason, for a file that the report names.
    Left(&'static str),
    Failed(String),
}

pub(super) async fn run(project: Project) -> anyhow::Result<ExitCode> {
    let app = &project.app;
    project.print_problems();
    // What a broken file says about auth is unknown, and with it whose the sessions are.
    ensure!(!project.has_errors(), "the app has errors, so nothing was imported");
    let location = Location::from_settings(&app.settings, &app.root).map_err(|why| anyhow!(why))?;
    let sessions = Sessions::new(location.open(&project.identities), &app.settings);
    let source = Source::new(app, &location, &project.identities)?;
    println!("from {source}\nto   {location}, for the app named {}", app_name(&app.settings));

    let importer = Importer { app, source: &source, sessions: &sessions };
    let import = async |file: anyhow::Result<String>| {
        let file = file?;
        anyhow::Ok((importer.import(&file).await, file))
    };
    let mut outcomes = source.files().map(import).buffered(AT_ONCE).boxed_local();
    let mut report = Report::default();
    while let Some((outcome, file)) = outcomes.try_next().await? {
        report.add(&file, outcome);
    }
    report.print(app);
    Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Importer<'a> {
    app: &'a App,
    source: &'a Source,
    sessions: &'a Sessions,
}

impl Importer<'_> {
    async fn import(&self, file: &str) -> Outcome {
        let import = async {
            let name = match self.session(file).await? {
                Ok(name) => name,
                Err(outcome) => return Ok(outcome),
            };
            let transcript = transcript::read(self.source.open(file).await?).await?;
            anyhow::Ok(match copy(self.sessions, &name, &transcript.turns).await? {
                Copied::Written => Outcome::Imported(transcript.repairs),
                Copied::AlreadyHere => Outcome::Passed("already here"),
                Copied::Empty => Outcome::Passed("left out: empty"),
                Copied::Erased => Outcome::Passed("left out: imported before, and since erased"),
                Copied::Diverged => Outcome::Left("its session has other turns here"),
            })
        };
        import.await.unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
    }

    /// The session that `file` becomes, or why it becomes none.
    async fn session(&self, file: &str) -> anyhow::Result<Result<SessionName, Outcome>> {
        let passed = |why| Ok(Err(Outcome::Passed(why)));
        let (agent, file_name) = match (file.split_once('/'), self.app.agents.as_slice()) {
            (Some((slug, file_name)), _) => (self.app.agent(slug), file_name),
            // Before each agent had a folder, all of them shared one.
            (None, [only]) if self.source.has(&format!("{}/{file}", only.slug)).await? => {
                return Ok(Err(Outcome::Left("the agent's folder has a file of that name")));
            }
            (None, [only]) => (Some(only), file),
            (None, _) => return passed("left out: copy each into the folder of its agent"),
        };
        let Some(agent) = agent else { return passed("left out: this app has no such agent") };
        Ok(match (owner(agent), session_id(file_name)) {
            (Err(why), _) => Err(Outcome::Passed(why)),
            (_, None) => Err(Outcome::Left("its name is no session id")),
            (Ok(owner), Some(id)) => Ok(SessionName { agent: agent.slug.clone(), owner, id }),
        })
    }
}

/// Nothing stored says which route began a session, so all go to the best-guarded one's callers.
fn owner(agent: &Agent) -> Result<Owner, &'static str> {
    let talks = |endpoint| matches!(endpoint, Endpoint::Chat | Endpoint::Trigger);
    let auths: Vec<_> =
        routes(agent).into_iter().filter(|r| talks(r.endpoint)).map(|r| r.auth).collect();
    if auths.iter().any(Auth::names_users) {
        Err("left out: the agent signs users in, and nothing says whose each session is")
    } else if auths.iter().any(|auth| *auth != Auth::Anonymous) {
        Ok(Owner::KeyHolder)
    } else if !auths.is_empty() {
        Ok(Owner::Anonymous)
    } else if agent.trigger.is_some() {
        Ok(Owner::Trigger)
    } else if agent.endpoints.mcp {
        Ok(Owner::Mcp)
    } else {
        Err("left out: the agent has no trigger or endpoint")
    }
}

#[derive(Default)]
struct Report {
    /// How many files of each folder came to each end.
    folders: BTreeMap<String, BTreeMap<&'static str, usize>>,
    repairs: Repairs,
    imported: usize,
    failed: usize,
}

impl Report {
    fn add(&mut self, file: &str, outcome: Outcome) {
        let end = match outcome {
            Outcome::Imported(repairs) => {
                self.repairs += repairs;
                self.imported += 1;
                "imported"
            }
            Outcome::Passed(why) => why,
            Outcome::Left(why) => {
                println!("left out {}: {why}", file.escape_debug());
                "left out, as said above"
            }
            Outcome::Failed(why) => {
                println!("failed {}: {why}", file.escape_debug());
                self.failed += 1;
                "failed, as said above"
            }
        };
        let folder = file.split_once('/').map_or("(outside any folder)", |(folder, _)| folder);
        *self.folders.entry(folder.to_owned()).or_default().entry(end).or_default() += 1;
    }

    fn print(&self, app: &App) {
        for (folder, ends) in &self.folders {
            let owner = app.agent(folder).and_then(|agent| owner(agent).ok());
            let owner = owner.map(|owner| format!(" (owner: {owner})")).unwrap_or_default();
            println!("\n{}{owner}", folder.escape_debug());
            ends.iter().for_each(|(end, files)| println!("  {files} {end}"));
        }
        let Repairs { repeats, dangling_calls, torn_lines } = self.repairs;
        println!("\n{} imported", count(self.imported, "session"));
        if self.repairs != Repairs::default() {
            println!(
                "repaired: {}, {}, {}",
                count(repeats, "repeated turn"),
                count(dangling_calls, "unanswered tool call"),
                count(torn_lines, "unfinished last line")
            );
        }
    }
}
