//! Language models: three providers over two wire formats, and an offline stand-in.

mod chat;
mod endpoint;
mod error;
mod remote;
mod responses;
mod stand_in;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

pub use error::ModelError;
pub use stand_in::StandIn;

use crate::app::{ModelName, Provider};
use crate::azure::Identities;
use crate::session::{Item, Reply};
use crate::settings::Settings;

/// What one model step is asked. It borrows the session, so that no history is copied.
pub struct Question<'a> {
    pub model: Option<&'a ModelName>,
    pub instructions: &'a str,
    pub items: Vec<Item<'a>>,
    pub tools: Vec<ToolSchema<'a>>,
    /// When false the tools are still shown, since earlier calls refer to them.
    pub may_call: bool,
    pub max_output_tokens: Option<u64>,
    /// Whether the app's reasoning settings apply; a delegate's model may not take them.
    pub tuned: bool,
    pub deadline: Instant,
    /// The reply is streamed only if somebody listens.
    pub listener: Option<Listener>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct ToolSchema<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub parameters: &'a Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment<'a> {
    Answer(&'a str),
    Reasoning(&'a str),
}

pub type Listener = Arc<dyn Fn(Fragment) + Send + Sync>;

pub trait Model: Send + Sync {
    /// The name that would be asked for, or why this model cannot be asked at all.
    fn resolve<'a>(&self, model: Option<&'a ModelName>) -> Result<&'a str, ModelError>;

    /// Reads `question` before it returns, so that the session need not stay locked meanwhile.
    fn ask(self: Arc<Self>, question: Question) -> BoxFuture<'static, Result<Reply, ModelError>>;

    /// For the start-up banner.
    fn describe(&self) -> String;
}

/// What answers when the settings name no provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    StandIn,
    Refuse,
}

/// Bad settings give a model that refuses every question with their cause.
pub fn from_settings(
    settings: &Settings,
    identities: &Arc<Identities>,
    fallback: Fallback,
) -> Arc<dyn Model> {
    let endpoint = match Provider::choose(settings) {
        Ok(None) if fallback == Fallback::StandIn => return Arc::new(StandIn),
        Ok(None) => Err("no model provider is set: set AZURE_OPENAI_ENDPOINT, \
            FOUNDRY_PROJECT_ENDPOINT or OPENAI_API_KEY"
            .to_owned()),
        Ok(Some(provider)) => endpoint::Endpoint::new(provider, settings),
        Err(why) => Err(why),
    };
    Arc::new(remote::Remote::new(endpoint, identities.clone()))
}

/// False where, on a laptop, the stand-in would answer.
pub fn is_set(settings: &Settings) -> bool {
    Provider::choose(settings) != Ok(None)
}
