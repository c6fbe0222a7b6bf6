//! What one tool call did to a session's business state.

use serde_json::{Map, Value};

pub const MAX_STATE_BYTES: usize = 256 * 1024;

pub struct StateChange {
    before: Map<String, Value>,
    after: Map<String, Value>,
}

impl StateChange {
    pub fn between(before: Map<String, Value>, after: Map<String, Value>) -> Option<Self> {
        (before != after).then_some(Self { before, after })
    }

    pub fn is_too_large(&self) -> bool {
        serde_json::json!(self.after).to_string().len() > MAX_STATE_BYTES
    }

    /// `current` with the keys that the call changed. Another instance may have written since the
    /// call began: its other keys stay, and for the same key this change counts only if it `wins`.
    pub fn onto(&self, current: &Map<String, Value>, wins: bool) -> Map<String, Value> {
        let mut state = current.clone();
        for key in self.before.keys().chain(self.after.keys()) {
            let (before, after) = (self.before.get(key), self.after.get(key));
            if before != after && (wins || current.get(key) == before) {
                match after {
                    Some(value) => state.insert(key.clone(), value.clone()),
                    None => state.shift_remove(key),
                };
            }
        }
        state
    }
}
