//! Where in the store an app keeps what. Every name holds the app's, so apps can share an account.

use super::name::{Owner, SessionId, SessionName, digest, is_plain};
use crate::settings::Settings;

#[derive(Clone, Debug)]
pub struct Paths {
    app: String,
}

impl Paths {
    pub fn new(settings: &Settings) -> Self {
        let name = app_name(settings);
        let is_segment = is_plain(name) && !name.starts_with('.') && !name.ends_with('.');
        Self { app: if is_segment { name.to_owned() } else { digest(&[name]) } }
    }

    pub fn log(&self, name: &SessionName) -> String {
        format!("{}/{}.jsonl", self.logs(&name.agent, Some(&name.owner)), name.id)
    }

    /// The folder of an owner's logs, or of every owner's.
    pub fn logs(&self, agent: &str, owner: Option<&Owner>) -> String {
        let folder = format!("sessions/{}/{agent}", self.app);
        owner.map(|owner| format!("{folder}/{owner}")).unwrap_or(folder)
    }

    /// The session whose log has the name `entry` in [`logs`](Self::logs).
    pub fn session_at(agent: &str, owner: Option<&Owner>, entry: &str) -> Option<SessionName> {
        let (owner, file) = match owner {
            Some(owner) => (owner.clone(), entry),
            None => entry
                .split_once('/')
                .and_then(|(owner, file)| Some((owner.to_owned().try_into().ok()?, file)))?,
        };
        let id = SessionId::try_from(file.strip_suffix(".jsonl")?.to_owned()).ok()?;
        Some(SessionName { agent: agent.to_owned(), owner, id })
    }

    /// Finds an approval's session, for as long as that exists.
    pub fn approval(&self, agent: &str, id: &str) -> String {
        format!("approvals/{}/{agent}/{id}", self.app)
    }

    /// Holds a marker for each approval that is still to be decided.
    pub fn undecided(&self, agent: &str) -> String {
        format!("undecided/{}/{agent}", self.app)
    }

    pub fn undecided_approval(&self, agent: &str, id: &str) -> String {
        format!("{}/{id}", self.undecided(agent))
    }

    /// Names the session that a user continues when they name none.
    pub fn open_session(&self, agent: &str, owner: &Owner) -> String {
        format!("open/{}/{agent}/{owner}", self.app)
    }

    /// Names the session that such a user's idempotency key went to.
    pub fn retry_key(&self, agent: &str, owner: &Owner, key: &str) -> String {
        format!("{}/{key}", self.retry_keys(agent, owner))
    }

    pub fn retry_keys(&self, agent: &str, owner: &Owner) -> String {
        format!("keys/{}/{agent}/{owner}", self.app)
    }

    /// Marks a session that `import` has copied. It outlives the session, and so holds only a digest.
    pub fn imported(&self, name: &SessionName) -> String {
        format!(
            "imported/{}/{}",
            self.app,
            digest(&[&name.agent, name.id.as_str(), &name.owner.to_string()])
        )
    }

    pub fn workflows(&self) -> String {
        format!("workflows/{}", self.app)
    }

    pub fn active_workflows(&self) -> String {
        format!("active/{}", self.app)
    }

    /// Says that `dev` has delivered one version of a blob.
    pub fn blob_receipt(&self, version: &str) -> String {
        format!("blob-receipts/{}/{version}", self.app)
    }

    pub fn shared_value(&self, key: &str) -> String {
        format!("shared/{}/{}", self.app, digest(&[key]))
    }

    /// Holds a receipt for each update of a shared value that a session's tools made.
    pub fn receipts(&self, session_digest: &str) -> String {
        format!("receipts/{}/{session_digest}", self.app)
    }
}

pub fn app_name(settings: &Settings) -> &str {
    settings.get("AGENTHOST_APP_NAME").or(settings.get("WEBSITE_SITE_NAME")).unwrap_or("local")
}
