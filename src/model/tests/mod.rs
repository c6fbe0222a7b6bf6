mod errors;
mod readers;
mod requests;

use serde_json::json;

use super::*;
use crate::session::{Reasoning, ToolCall};

fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}

fn reasoning() -> Reasoning {
    let summary = vec![json!({"type": "summary_text", "text": "Hm."})];
    Reasoning { id: "rs_1".into(), summary, encrypted_content: "sealed".into() }
}
