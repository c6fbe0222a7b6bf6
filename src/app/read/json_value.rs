//! Values whose keys are the author's own: schemas, plans and trigger arguments.

use std::sync::Arc;

use serde_json::Value;

use super::Field;
use crate::app::Schema;
use crate::app::syntax::Kind;

/// Keywords whose bare `yes` or `no` is a boolean. In an `enum` those are words.
#[rustfmt::skip]
const SCHEMA_FLAGS: [&str; 8] = [
    "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems",
    "uniqueItems", "readOnly", "writeOnly", "deprecated",
];

/// `field` as JSON. `word` decides what each scalar but a number, `true` and `false` becomes.
pub fn convert(field: &Field<'_>, word: &impl Fn(&Field<'_>) -> Value) -> Value {
    match field.node.kind {
        Kind::Null => Value::Null,
        Kind::Bare(_) | Kind::Quoted(_) => field.node.literal().unwrap_or_else(|| word(field)),
        Kind::List(_) => field.items().iter().map(|item| convert(item, word)).collect(),
        Kind::Map(_) => {
            let entries = field.entries().into_iter().flatten();
            entries.map(|(key, value)| (key, convert(&value, word))).collect()
        }
    }
}

/// `field` as JSON with its variables replaced. Under a key of `flags`, `no` is false.
pub fn substituted(field: &Field<'_>, flags: &[&str]) -> Value {
    convert(field, &|word| {
        let key = word.path.rsplit('.').next().unwrap_or_default();
        match word.node.bare_flag() {
            Some(flag) if flags.contains(&key) => flag.into(),
            // The `$defs` of a reference is no variable, even where one has that name.
            _ if key == "$ref" && word.written().starts_with("#/$defs/") => word.written().into(),
            _ => word.text().into(),
        }
    })
}

pub fn schema(field: &Field<'_>) -> Option<Schema> {
    if !field.is_map() {
        return field.expected("a JSON Schema", "write a map, such as `{type: object}`");
    }
    let source = substituted(field, &SCHEMA_FLAGS);
    let options = jsonschema::options().offline().should_validate_formats(false);
    let error = match options.build(&source) {
        Ok(validator) => return Some(Schema { source, validator: Arc::new(validator) }),
        Err(error) => error,
    };
    let pointer = error.instance_path().as_str();
    let mut node = field.node;
    for key in pointer.split('/').skip(1) {
        node = node.child(&key.replace("~1", "/").replace("~0", "~")).unwrap_or(node);
    }
    // The library quotes the schema, which must not show what a variable put there.
    let reason = if holds_variable(field) {
        "details are withheld, as it holds a variable's value".to_owned()
    } else {
        error.to_string().chars().take(200).collect()
    };
    let fix = match pointer.rsplit('/').next() {
        Some("type") => "a type is object, array, string, number, integer, boolean or \"null\"",
        Some("required") => "list the names beside `properties`, as `required: [a, b]`",
        _ => "correct it; a `$ref` must point inside the schema, as nothing is fetched",
    };
    let message = format!("{} is not a valid JSON Schema: {reason}", field.name());
    field.source.report(field.source.at(node.line).error(message, fix));
    None
}

fn holds_variable(field: &Field<'_>) -> bool {
    let holds = |node| holds_variable(&Field::root(field.source, node));
    match &field.node.kind {
        Kind::List(items) => items.iter().any(holds),
        Kind::Map(entries) => entries.iter().any(|(_, node)| holds(node)),
        _ => field.source.expand(field.written()).text != field.written(),
    }
}
