//! JSON as prompts and replies show it, and the limits of what is stored.

use std::collections::HashSet;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// Our parser stops at 128 levels, and a stored value lies some levels down in its record.
const MAX_STORED_DEPTH: usize = 64;

/// Whether `value` may be stored and can be read back. The error completes "the value ...".
pub fn storable(value: &impl Serialize, max_bytes: usize) -> Result<(), String> {
    let value = serde_json::json!(value);
    if depth(&value) > MAX_STORED_DEPTH {
        Err(format!("is nested more than {MAX_STORED_DEPTH} levels deep"))
    } else if value.to_string().len() > max_bytes {
        Err(format!("is larger than {} KiB", max_bytes / 1024))
    } else {
        Ok(())
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Rewrites valid JSON on one line with `", "` and `": "` separators, the form that prompts
/// written for the Python runtime have seen. It works on the text, so that no number is rounded.
pub fn one_line(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    let mut line = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let mut width = 1;
        match next {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                line += &serde_json::to_string(&strings.next()?.ok()?).ok()?;
                width = strings.byte_offset();
            }
            ',' | ':' => line.extend([next, ' ']),
            _ if next.is_ascii_whitespace() => {}
            _ => line.push(next),
        }
        rest = &rest[width..];
    }
    Some(line)
}

/// The first key that one object of the valid JSON `text` has twice. Readers differ on which counts.
pub fn repeated_key(text: &str) -> Option<String> {
    let mut open: Vec<HashSet<String>> = Vec::new();
    let mut rest = text;
    loop {
        rest = &rest[rest.find(['{', '}', '"'])?..];
        let mut width = 1;
        if rest.starts_with('{') {
            open.push(HashSet::new());
        } else if rest.starts_with('}') {
            open.pop();
        } else {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let string = strings.next()?.ok()?;
            width = strings.byte_offset();
            if rest[width..].trim_start().starts_with(':')
                && let Some(key) = open.last_mut()?.replace(string)
            {
                return Some(key);
            }
        }
        rest = &rest[width..];
    }
}

/// Wraps `text` in a `json` code fence that nothing inside it can close.
pub fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest_run + 1));
    format!("{fence}json\n{text}\n{fence}")
}

/// Of fixed width, so that times sort as text.
pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn keeps_order_numbers_and_non_ascii() {
        let text = "{\n \"z\":12345678901234567890123,\"a\" : [1.10,\"\\u00e9, x:\\\"\"]}";
        let line = r#"{"z": 12345678901234567890123, "a": [1.10, "é, x:\""]}"#;
        assert_eq!(one_line(text).unwrap(), line);
        assert_eq!(one_line("{\"a\":"), None);
    }

    #[test]
    fn a_fence_outgrows_the_backticks_inside() {
        assert_eq!(fenced("{}"), "```json\n{}\n```");
        assert_eq!(fenced("a\n```\nb"), "````json\na\n```\nb\n````");
    }

    fn any_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |rng: &mut fastrand::Rng| -> String {
            (0..rng.u8(..6))
                .map(|_| rng.choice("a \"\\,:\n{é😀".chars().collect::<Vec<_>>()).unwrap())
                .collect()
        };
        match rng.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => json!(rng.i64(..)),
            1 => json!(text(rng)),
            2 => Value::Null,
            3 => (0..rng.u8(..4)).map(|_| any_value(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..4)).map(|_| (text(rng), any_value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn any_value_keeps_its_meaning_on_one_line() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let value = any_value(&mut rng, 3);
            let line = one_line(&format!("{value:#}")).unwrap();
            assert!(!line.contains('\n'));
            assert_eq!(repeated_key(&line), None);
            let twice = format!(r#"[{{"k": {line}, "\u006b" : 1}}]"#);
            assert_eq!(repeated_key(&twice).as_deref(), Some("k"));
            assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
        }
    }
}
