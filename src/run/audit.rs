//! One log line for each tool call: who, where, what and how it ended. No arguments or results.

use crate::session::metadata::Pairs;
use crate::session::{Outcome, Owner, SessionName, User};

pub struct Audited<'a> {
    pub session: &'a SessionName,
    pub user: Option<&'a User>,
    pub run: &'a str,
    pub tool: &'a str,
    pub outcome: Outcome,
    pub metadata: &'a Pairs,
}

impl Audited<'_> {
    pub fn log(&self) {
        let name = self.session;
        let user = if let Owner::User(hash) = &name.owner { hash.as_str() } else { "" };
        let outcome = match self.outcome {
            Outcome::Succeeded => "success",
            Outcome::Failed => "error",
            Outcome::Unknown => "unknown",
        };
        tracing::info!(
            agent = name.agent,
            user,
            tenant = self.user.and_then(|user| user.tenant.as_deref()).unwrap_or_default(),
            session = name.shown_id(),
            run = self.run,
            tool = &self.tool[..self.tool.floor_char_boundary(128)],
            outcome,
            request_id = self.metadata.get("request_id"),
            "audit: tool call"
        );
    }
}
