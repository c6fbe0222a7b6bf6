//! The route prefix, as the Functions host finds it.

use std::path::Path;

use super::{Field, Source};
use crate::app::Problem;
use crate::app::discover::Folder;
use crate::app::syntax::{Node, json};
use crate::settings::Settings;

const SETTING: &str = "AzureFunctionsJobHost__extensions__http__routePrefix";

pub fn route_prefix(
    root: &Path,
    top: &Folder,
    settings: &Settings,
    problems: &mut Vec<Problem>,
) -> String {
    let in_file = top.find("host.json").map(|file| {
        let source = Source::new(&file, None);
        let prefix = source.tree(root, json::parse).and_then(|tree| written(&source, &tree));
        problems.extend(source.into_problems());
        prefix.unwrap_or_else(|| "api".to_owned())
    });
    // An empty value counts, so this is not `Settings::get`.
    let set =
        settings.iter().find(|(name, _)| name.replace(':', "__").eq_ignore_ascii_case(SETTING));
    let prefix = set.map(|(_, value)| value).or(in_file.as_deref()).unwrap_or_default();
    prefix.trim().trim_matches('/').to_owned()
}

fn written(source: &Source<'_>, tree: &Node) -> Option<String> {
    let mut field = Field::root(source, tree);
    for key in ["extensions", "http", "routePrefix"] {
        let entries = Some(field).filter(|field| !field.is_null())?.entries()?;
        field = entries.into_iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key))?.1;
    }
    Some(field).filter(|field| !field.is_null())?.text()
}
