//! JSON, with the comments and trailing commas that editors allow.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{Kind, MAX_DEPTH, Node, SyntaxError, check_size};

pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    check_size(text)?;
    parse_any_size(text)
}

pub fn parse_any_size(text: &str) -> Result<Node, SyntaxError> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|error| match error.kind() {
        ParseErrorKind::NestingDepthExceeded => SyntaxError::too_deep(error.line_display()),
        kind => SyntaxError {
            line: error.line_display(),
            message: format!("invalid JSON: {}", kind.to_string().to_lowercase()),
            fix: "check the commas, quotes and brackets on this line and the one before",
        },
    })?;
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    parsed.value.map_or(Ok(Node::EMPTY), |value| convert(value, &line_ends, 0))
}

fn convert(value: Value<'_>, line_ends: &[usize], depth: usize) -> Result<Node, SyntaxError> {
    let line_at = |offset: usize| line_ends.partition_point(|&end| end < offset) + 1;
    let line = line_at(value.start());
    if depth > MAX_DEPTH {
        return Err(SyntaxError::too_deep(line));
    }
    let child = |value| convert(value, line_ends, depth + 1);
    let kind = match value {
        Value::NullKeyword(_) => Kind::Null,
        Value::BooleanLit(flag) => Kind::Bare(flag.value.to_string()),
        Value::NumberLit(number) => Kind::Bare(number.value.to_owned()),
        Value::StringLit(text) => Kind::Quoted(text.value.into_owned()),
        Value::Array(array) => {
            Kind::List(array.elements.into_iter().map(child).collect::<Result<_, _>>()?)
        }
        Value::Object(object) => {
            let entries = object.properties.into_iter().map(|property| {
                let line = line_at(property.start());
                Ok((property.name.into_string(), Node { line, ..child(property.value)? }))
            });
            Kind::Map(entries.collect::<Result<_, _>>()?)
        }
    };
    Ok(Node { line, kind })
}
