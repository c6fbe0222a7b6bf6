//! `x-agenthost`, the one part of a document that is ours and in which variables are replaced.

use std::collections::BTreeMap;

use url::Url;

use super::document::{entries, text};
use crate::app::api::{Api, Origin, plain_name};
use crate::app::read::mcp::{header, token_auth, url};
use crate::app::read::source::SET_IT;
use crate::app::read::{Field, Source, Table};
use crate::app::syntax::Node;
use crate::app::wording::{nearest, quoted, suggest};

pub const EXTENSION: &str = "x-agenthost";

#[derive(Default)]
pub enum BaseUrl {
    #[default]
    FromServers,
    Given(Url),
    /// It holds a variable that has no value here, and may have one where the app runs.
    Unset,
}

#[derive(Default)]
pub struct Extension<'a> {
    pub line: usize,
    /// Without its operations.
    pub api: Api,
    pub base_url: BaseUrl,
    pub operations: Option<BTreeMap<String, Field<'a>>>,
    /// The entries of `bind`, as written.
    pub bound: Vec<(&'a str, Field<'a>)>,
}

impl<'a> Extension<'a> {
    pub fn read(root: &Field<'a>) -> Self {
        let mut extension = Self { line: 1, ..Self::default() };
        for (key, field) in root.entries().into_iter().flatten() {
            if key == EXTENSION {
                extension.line = field.node.line;
                field.table(|table| extension.fill(table));
            } else if is_like_ours(key) || ["bind", "operations", "base_url"].contains(&key) {
                let fix = format!("our settings belong under a top-level `{EXTENSION}`");
                field.error(format!("unknown key {}", field.name()), fix);
            }
        }
        for (_, section) in entries(Some(root.node)) {
            refuse_inside(section, root.source);
        }
        let schemes = root.node.child("components").and_then(|it| it.child("securitySchemes"));
        let keys = entries(schemes).map(|(_, scheme)| text(scheme, "name"));
        extension.api.credentials = keys.filter(|name| !name.is_empty()).map(plain_name).collect();
        extension
    }

    fn fill(&mut self, table: &mut Table<'a>) -> Option<()> {
        self.base_url = table.read("base_url", base_url).unwrap_or_default();
        let headers = table.read("headers", Field::entries).unwrap_or_default();
        self.api.headers = headers.iter().filter_map(|(name, value)| header(name, value)).collect();
        self.api.auth = table.read("auth", |field| field.table(|table| token_auth(field, table)));
        // An allow-list that has lost its entries must not allow everything.
        self.operations = table.nullable("operations").map(|list| {
            list.one_or_more().into_iter().filter_map(|item| Some((item.word()?, item))).collect()
        });
        self.bound = table.read("bind", Field::entries)?;
        for (name, field) in &self.bound {
            let Some(origin) = origin(field) else { continue };
            let earlier = self.api.bindings.0.insert(plain_name(name), origin.clone());
            if earlier.is_some_and(|earlier| earlier != origin) {
                let message =
                    format!("{} is bound to another value in another spelling", quoted(name));
                field.error(message, "keep one: it binds every spelling of the name");
            }
        }
        Some(())
    }
}

/// Ignoring a misplaced `bind` would hand its parameters to the model.
pub fn refuse_inside(section: &Node, source: &Source<'_>) {
    for (key, node) in entries(Some(section)).filter(|(key, _)| is_like_ours(key)) {
        let message = format!("{} is read at the top level only", quoted(key));
        source.report(source.at(node.line).error(message, "move it there, beside `openapi`"));
    }
}

fn is_like_ours(key: &str) -> bool {
    key.starts_with(['x', 'X', 'a', 'A']) && nearest(key, &[EXTENSION]).is_some()
}

fn base_url(field: &Field<'_>) -> Option<BaseUrl> {
    let Some(variable) = field.unset_variable() else { return url(field).map(BaseUrl::Given) };
    field.warn(format!("{variable} is not set, so every call of this API fails"), SET_IT);
    Some(BaseUrl::Unset)
}

fn origin(field: &Field<'_>) -> Option<Origin> {
    const FORMS: [&str; 4] = ["user.id", "user.tenant", "session.id", "metadata.KEY"];
    let word = field.word()?;
    let (whose, what) = word.split_once('.').unwrap_or_default();
    match (&*whose.to_ascii_lowercase(), &*what.to_ascii_lowercase()) {
        ("user", "id") => Some(Origin::UserId),
        ("user", "tenant") => Some(Origin::UserTenant),
        ("session", "id") => Some(Origin::SessionId),
        ("metadata", key) if !key.is_empty() => Some(Origin::Metadata(what.to_owned())),
        _ => field.expected(
            "user.id, user.tenant, session.id or metadata.KEY",
            &suggest(field.written(), &FORMS),
        ),
    }
}
