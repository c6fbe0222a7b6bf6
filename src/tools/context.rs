//! What a tool is told about its call, past the model.

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ToolContext {
    pub session_id: String,
    pub run_id: String,
    /// The same each time this call is run, and different for every other call.
    pub idempotency_key: String,
    /// Stands for this session among those of all apps, agents and owners, erased ones included.
    pub(crate) session_digest: String,
}
