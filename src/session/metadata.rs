//! What a caller says about a session, a message or a run. It is their word, never verified.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_PAIRS: usize = 16;
const MAX_KEY_CHARS: usize = 64;
const MAX_VALUE_CHARS: usize = 512;

pub type Pairs = BTreeMap<String, String>;
/// `None` removes its key.
pub type Changes = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// Merged into the session's when the run starts.
    #[serde(skip_serializing_if = "Changes::is_empty")]
    pub session: Changes,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub message: Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub run: Pairs,
}

impl Metadata {
    /// Reads a request's `metadata`. The error names the key at fault.
    pub fn parse(value: &Value) -> Result<Self, String> {
        let mut metadata = Self::default();
        for (scope, pairs) in members(value, "metadata")? {
            let changes = || parse_changes(pairs, &format!("metadata.{scope}"));
            match scope.as_str() {
                "session" => metadata.session = changes()?,
                "message" => {
                    metadata.message = merged(&Pairs::new(), &changes()?, "metadata.message")?
                }
                "run" => metadata.run = merged(&Pairs::new(), &changes()?, "metadata.run")?,
                other => {
                    return Err(format!(
                        "metadata holds session, message and run, not {:?}",
                        start_of(other)
                    ));
                }
            }
        }
        Ok(metadata)
    }
}

pub fn parse_changes(value: &Value, path: &str) -> Result<Changes, String> {
    let mut changes = Changes::new();
    for (key, value) in members(value, path)? {
        let fault = match value {
            _ if key.is_empty() || key.chars().count() > MAX_KEY_CHARS => {
                format!("must have 1 to {MAX_KEY_CHARS} characters")
            }
            // Room to remove every pair and set as many others.
            _ if changes.len() == 2 * MAX_PAIRS => {
                format!("is past the limit of {MAX_PAIRS} pairs")
            }
            Value::String(text) if text.chars().count() > MAX_VALUE_CHARS => {
                format!("has a value of more than {MAX_VALUE_CHARS} characters")
            }
            Value::String(_) | Value::Null => {
                changes.insert(key.clone(), value.as_str().map(str::to_owned));
                continue;
            }
            _ => "must have a string as its value".into(),
        };
        return Err(format!("{path}: the key {:?} {fault}", start_of(key)));
    }
    merged(&Pairs::new(), &changes, path).map(|_| changes)
}

/// `pairs` after `changes`, unless they would then be too many.
pub fn merged(pairs: &Pairs, changes: &Changes, path: &str) -> Result<Pairs, String> {
    let mut after = pairs.clone();
    apply(&mut after, changes.clone());
    match after.keys().rfind(|key| after.len() > MAX_PAIRS && !pairs.contains_key(*key)) {
        Some(key) => Err(format!("{path}: the key {key:?} is past the limit of {MAX_PAIRS} pairs")),
        None => Ok(after),
    }
}

pub(super) fn apply(pairs: &mut Pairs, changes: Changes) {
    for (key, value) in changes {
        match value {
            Some(value) => pairs.insert(key, value),
            None => pairs.remove(&key),
        };
    }
}

fn members<'v>(
    value: &'v Value,
    path: &str,
) -> Result<impl Iterator<Item = (&'v String, &'v Value)> + use<'v>, String> {
    if !value.is_object() && !value.is_null() {
        return Err(format!("{path} must be a JSON object"));
    }
    Ok(value.as_object().into_iter().flatten())
}

fn start_of(key: &str) -> String {
    key.chars().take(2 * MAX_KEY_CHARS).collect()
}
