//! `$NAME` and `%NAME%` in an app's files.

use percent_encoding::percent_decode_str;

/// Words that Azure, OData and JSON Schema spell with a `$`. Unless one is set, it is plain text.
#[rustfmt::skip]
const DOLLAR_WORDS: &[&str] = &[
    "Default", "default", "ConnectionString", "DeadLetterQueue", "deadletterqueue", "Transfer",
    "web", "root", "logs", "blobchangefeed",
    "filter", "select", "expand", "orderby", "top", "skip", "skiptoken", "count", "search", "apply",
    "format", "value", "batch", "metadata",
    "schema", "defs", "ref",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expanded<'a> {
    pub text: String,
    /// The variables that had no value and stand as written.
    pub unset: Vec<&'a str>,
}

/// Replaces variables in one pass, so that a value is never searched for more of them.
pub fn expand<'a, 'v>(text: &'a str, value_of: impl Fn(&str) -> Option<&'v str>) -> Expanded<'a> {
    let mut expanded = Expanded::default();
    for piece in pieces(text) {
        let value = piece.name.and_then(&value_of);
        expanded.text += value.unwrap_or(piece.text);
        expanded.unset.extend(piece.name.filter(|_| value.is_none() && !piece.innocent));
    }
    expanded
}

/// Writes each variable as `%NAME%`, the form that the Functions host resolves.
pub fn for_host(text: &str) -> String {
    let rewrite = |piece: Piece<'_>| match piece.name {
        Some(name) if !piece.innocent => format!("%{name}%"),
        _ => piece.text.to_owned(),
    };
    pieces(text).map(rewrite).collect()
}

struct Piece<'a> {
    /// As written, less any escape.
    text: &'a str,
    name: Option<&'a str>,
    /// It has a variable's form and another meaning, as `$filter` and the `%C3%` of `%C3%A9` do.
    innocent: bool,
}

fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let url_encoded = text.contains('%') && percent_decode_str(text).decode_utf8().is_ok();
    let mut rest = text;
    std::iter::from_fn(move || {
        let plain = |text| Piece { text, name: None, innocent: false };
        let (piece, length) = if let Some(name) = name_between(rest, "$$", "") {
            (plain(&rest[1..name.len() + 2]), name.len() + 2)
        } else if let Some(name) = name_between(rest, "%%", "%%") {
            (plain(&rest[1..name.len() + 3]), name.len() + 4)
        } else if let Some(name) = name_between(rest, "$", "") {
            let (text, innocent) = (&rest[..name.len() + 1], DOLLAR_WORDS.contains(&name));
            (Piece { text, name: Some(name), innocent }, text.len())
        } else if let Some(name) = name_between(rest, "%", "%") {
            let is_byte = name.get(..2).is_some_and(|hex| u8::from_str_radix(hex, 16).is_ok());
            let text = &rest[..name.len() + 2];
            (Piece { text, name: Some(name), innocent: url_encoded && is_byte }, text.len())
        } else {
            let first = rest.chars().next()?.len_utf8();
            let length = rest[first..].find(['$', '%']).map_or(rest.len(), |at| first + at);
            (plain(&rest[..length]), length)
        };
        rest = &rest[length..];
        Some(piece)
    })
}

fn name_between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    let text = text.strip_prefix(open)?;
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    (name.starts_with(|c: char| !c.is_ascii_digit()) && rest.starts_with(close)).then_some(name)
}
