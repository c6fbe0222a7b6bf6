//! The syntax of a route template.

use std::collections::HashSet;
use std::iter::Peekable;
use std::str::Chars;

use super::{Constraint, Parameter, Part, Segment, Template};

/// The host's web server takes no longer request line. It also bounds our recursion over parts.
const MAX_TEMPLATE_BYTES: usize = 8192;

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        Parser::new(text, true)?.template()
    }

    /// Drops the constraints unread, and so matches every path that the host could match.
    pub fn parse_unconstrained(text: &str) -> Result<Self, String> {
        Parser::new(text, false)?.template()
    }
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    keep_constraints: bool,
    names: HashSet<String>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, keep_constraints: bool) -> Result<Self, String> {
        if text.len() > MAX_TEMPLATE_BYTES {
            return Err(format!("it is longer than {MAX_TEMPLATE_BYTES} bytes"));
        }
        let text = match text.strip_prefix("~/").or(text.strip_prefix('/')) {
            Some(rest) => rest,
            None if text.starts_with('~') => return Err("it cannot start with `~`".into()),
            None => text,
        };
        Ok(Self { chars: text.chars().peekable(), keep_constraints, names: HashSet::new() })
    }

    fn template(mut self) -> Result<Template, String> {
        let mut template = Template { segments: Vec::new(), catch_all: None };
        while self.chars.peek().is_some() {
            if template.catch_all.is_some() {
                return Err("a catch-all such as `{*rest}` must be the last segment".into());
            }
            let (mut parts, has_catch_all) = self.parts()?;
            if parts.len() > 1 {
                check_complex(&parts, has_catch_all)?;
                template.segments.push(Segment::Complex(parts));
                continue;
            }
            match parts.pop().ok_or("it has two `/` in a row")? {
                Part::Parameter(all) if has_catch_all => template.catch_all = Some(all),
                Part::Parameter(one) => template.segments.push(Segment::Parameter(one)),
                Part::Literal(text) => template.segments.push(Segment::Literal(text)),
            }
        }
        Ok(template)
    }

    /// Reads one segment, and tells whether a catch-all is in it.
    fn parts(&mut self) -> Result<(Vec<Part>, bool), String> {
        let (mut parts, mut has_catch_all) = (Vec::new(), false);
        while let Some(c) = self.chars.next().filter(|&c| c != '/') {
            match c {
                '{' if !self.doubled(c) => {
                    let text = self.inside_braces()?;
                    let starless = text.strip_prefix("**").or(text.strip_prefix('*'));
                    let parameter = self.parameter(starless.unwrap_or(&text))?;
                    if starless.is_some() && parameter.optional {
                        return Err("a catch-all is optional already, and takes no `?`".into());
                    }
                    has_catch_all |= starless.is_some();
                    parts.push(Part::Parameter(parameter));
                }
                '}' if !self.doubled(c) => return Err("a `}` has no `{`".into()),
                '?' => return Err("a query string is no part of a route".into()),
                _ => match parts.last_mut() {
                    Some(Part::Literal(text)) => text.push(c),
                    _ => parts.push(Part::Literal(c.into())),
                },
            }
        }
        Ok((parts, has_catch_all))
    }

    /// A brace written twice stands for itself.
    fn doubled(&mut self, brace: char) -> bool {
        self.chars.next_if_eq(&brace).is_some()
    }

    fn inside_braces(&mut self) -> Result<String, String> {
        let mut text = String::new();
        loop {
            match self.chars.next().ok_or("a `{` is never closed")? {
                '}' if !self.doubled('}') => return Ok(text),
                '{' if !self.doubled('{') => {
                    return Err("inside a parameter, write `{` as `{{` and `}` as `}}`".into());
                }
                c => text.push(c),
            }
        }
    }

    /// `name`, then any `:constraint`, then `=default` or `?`.
    fn parameter(&mut self, text: &str) -> Result<Parameter, String> {
        let (text, optional) = text.strip_suffix('?').map_or((text, false), |text| (text, true));
        let (name, mut rest) = text.split_at(text.find([':', '=']).unwrap_or(text.len()));
        if name.is_empty() || name.contains(['/', '{', '}', '?', '*']) {
            return Err(format!("`{name}` cannot name a parameter"));
        }
        if !self.names.insert(name.to_uppercase()) {
            return Err(format!("two parameters are named `{name}`"));
        }
        let mut constraints = Vec::new();
        while let Some(list) = rest.strip_prefix(':') {
            let constraint;
            (constraint, rest) = list.split_at(constraint_length(list));
            if self.keep_constraints && !constraint.is_empty() {
                constraints.push(Constraint::parse(constraint)?);
            }
        }
        let default = rest.strip_prefix('=').map(str::to_owned);
        if optional && default.is_some() {
            return Err(format!("`{name}` cannot both be optional and have a default"));
        }
        Ok(Parameter { name: name.to_owned(), optional, default, constraints })
    }
}

/// An argument may hold anything: it ends only at a `)` that stands before `:`, `=` or the end.
fn constraint_length(list: &str) -> usize {
    let name_end = list.find([':', '=', '(']).unwrap_or(list.len());
    if !list[name_end..].starts_with('(') {
        return name_end;
    }
    let mut ends = list.match_indices(')').map(|(at, _)| at + 1).filter(|&end| end > name_end);
    ends.find(|&end| list[end..].starts_with([':', '='])).unwrap_or(list.len())
}

fn check_complex(parts: &[Part], has_catch_all: bool) -> Result<(), &'static str> {
    if has_catch_all {
        return Err("a catch-all such as `{*rest}` must fill its segment");
    }
    if parts.windows(2).any(|pair| matches!(pair, [Part::Parameter(_), Part::Parameter(_)])) {
        return Err("two parameters need some text between them");
    }
    let required = match parts {
        [before @ .., Part::Literal(dot), _] if dot == "." => before,
        _ => parts,
    };
    if required.iter().any(|part| matches!(part, Part::Parameter(p) if p.optional)) {
        return Err("an optional parameter must fill its segment, or end it after a `.`");
    }
    Ok(())
}
