//! What one tool call did to a session's business state.

use serde_json::{Map, Value};

use crate::json::storable;

pub const MAX_STATE_BYTES: usize = 256 * 1024;

pub struct StateChange {
    before: Map<String, Value>,
    after: Map<String, Value>,
}

impl StateChange {
    pub fn between(before: Map<String, Value>, after: Map<String, Value>) -> Option<Self> {
        (before != after).then_some(Self { before, after })
    }

    /// Why it cannot be saved, if it cannot.
    pub fn fault(&self) -> Option<String> {
        storable(&self.after, MAX_STATE_BYTES)
            .err()
            .map(|why| format!("the tool's state {why} and was not saved"))
    }

    /// `current` with the keys that the call changed. Another instance may have written since the
    /// call began: its other keys stay, and if it changed one of the same this is `None`.
    pub fn onto(&self, current: &Map<String, Value>) -> Option<Map<String, Value>> {
        let mut state = current.clone();
        for key in self.before.keys().chain(self.after.keys()) {
            let (before, after) = (self.before.get(key), self.after.get(key));
            if before != after {
                (current.get(key) == before).then_some(())?;
                match after {
                    Some(value) => state.insert(key.clone(), value.clone()),
                    None => state.shift_remove(key),
                };
            }
        }
        Some(state)
    }
}
