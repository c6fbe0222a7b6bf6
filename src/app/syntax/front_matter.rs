//! A Markdown file, split into its header and its body.

use super::{Node, SyntaxError, json, yaml};

pub struct FrontMatter<'a> {
    /// With empty lines in front, so that its line numbers are the file's.
    pub header: String,
    is_json: bool,
    /// Trimmed.
    pub body: &'a str,
    pub body_line: usize,
}

impl<'a> FrontMatter<'a> {
    /// `None` when the text starts with neither `---` nor a lone `{`.
    pub fn split(text: &'a str) -> Result<Option<Self>, SyntaxError> {
        let line_of = |rest: &str| text[..text.len() - rest.len()].matches('\n').count() + 1;
        let is_rule =
            |line: &str| line.starts_with("---") && line.trim_end().bytes().all(|b| b == b'-');
        let start = text.trim_start();
        let (opening, inside) = start.split_once('\n').unwrap_or((start, ""));
        let is_json = opening.trim_end() == "{";
        if !is_json && !is_rule(opening) {
            return Ok(None);
        }
        let mut length = 0;
        for line in inside.split_inclusive('\n') {
            let closes = if is_json { line.trim_end() == "}" } else { is_rule(line) };
            if closes {
                let (open, close) = if is_json { ("{", "}") } else { ("", "") };
                let blank_lines = "\n".repeat(line_of(start) - 1);
                let header = format!("{blank_lines}{open}\n{}{close}", &inside[..length]);
                let body = inside[length + line.len()..].trim_start();
                let (body, body_line) = (body.trim_end(), line_of(body));
                return Ok(Some(Self { header, is_json, body, body_line }));
            }
            length += line.len();
        }
        Err(SyntaxError {
            line: line_of(start),
            message: "the front matter never ends".into(),
            fix: if is_json {
                "end it with a line that holds only `}`"
            } else {
                "end it with a line that holds only `---`"
            },
        })
    }

    pub fn parse(&self) -> Result<Node, SyntaxError> {
        if self.is_json { json::parse(&self.header) } else { yaml::parse(&self.header) }
    }
}
