//! Lists sessions, and erases one with all that is held about it.

use chrono::{DateTime, Utc};

use super::cache::Sessions;
use super::log::LogError;
use super::name::{Owner, SessionId, SessionName};
use super::paths::Paths;
use super::state::Session;

pub struct Listed {
    pub name: SessionName,
    /// When its log was last written to.
    pub modified: DateTime<Utc>,
}

impl Sessions {
    /// A page of one owner's sessions or of everyone's, and the cursor of the next.
    pub async fn list(
        &self,
        agent: &str,
        owner: Option<&Owner>,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Listed>, Option<String>), LogError> {
        let page = self.store.list(&self.paths.logs(agent, owner), cursor, limit).await?;
        let listed = page.entries.into_iter().filter_map(|entry| {
            Some(Listed {
                name: Paths::session_at(agent, owner, &entry.name)?,
                modified: entry.modified,
            })
        });
        Ok((listed.collect(), page.next))
    }

    /// Erases the session if `is_due` says so, and returns its digest if there was one. The log
    /// goes last, since it is what finds the rest: an erasure that breaks off can be repeated.
    pub async fn erase(
        &self,
        name: &SessionName,
        is_due: impl Fn(&Session) -> bool,
    ) -> Result<Option<String>, LogError> {
        let log = self.open(name);
        loop {
            let (seen, digest, markers) = match log.current().await {
                Ok(session) if !is_due(&session) => return Ok(None),
                Ok(session) => {
                    let digest = session.exists().then(|| log.digest(&session));
                    (Some(session.last_event), digest, self.markers(name, &session))
                }
                // Its owner has the right to be rid of a damaged log too.
                Err(LogError::Unreadable(_)) => (None, Some(String::new()), Vec::new()),
                Err(error) => return Err(error),
            };
            for marker in markers {
                self.store.delete(&marker, None).await?;
            }
            if let Some(digest) = digest.as_deref().filter(|digest| !digest.is_empty()) {
                self.store.delete_folder(&self.paths.receipts(digest)).await?;
            }
            if matches!(name.owner, Owner::User(_)) {
                let pointer = self.paths.open_session(&name.agent, &name.owner);
                if let Some((_, version)) =
                    self.store.get::<SessionId>(&pointer).await?.filter(|(id, _)| *id == name.id)
                {
                    // If it has changed, it names another session.
                    _ = self.store.delete(&pointer, Some(&version)).await;
                }
            }
            if log.delete(seen).await? {
                return Ok(digest);
            }
        }
    }

    fn markers(&self, name: &SessionName, session: &Session) -> Vec<String> {
        let mut markers = Vec::new();
        for run in &session.runs {
            let agent = run.approving_agent(&name.agent);
            for approval in run.calls().filter_map(|call| call.approval.as_ref()) {
                markers.push(self.paths.approval(agent, &approval.id));
                markers.push(self.paths.undecided_approval(agent, &approval.id));
            }
            let key = run.request.key.as_ref().filter(|_| matches!(name.owner, Owner::User(_)));
            markers.extend(key.map(|key| self.paths.retry_key(&name.agent, &name.owner, &key.id)));
        }
        markers
    }
}
