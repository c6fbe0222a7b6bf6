//! `local.settings.json`, as Core Tools reads it. No message quotes a value.

use std::path::Path;

use super::{Field, Source};
use crate::app::Problem;
use crate::app::discover::Folder;
use crate::app::syntax::{Kind, json};
use crate::settings::Settings;

/// Adds the file's values to `settings`. Those already there win.
pub fn read(root: &Path, top: &Folder, settings: &mut Settings, problems: &mut Vec<Problem>) {
    let Some(file) = top.find("local.settings.json") else { return };
    let source = Source::new(&file, None);
    if let Some(tree) = source.tree(root, json::parse).filter(|tree| tree.kind != Kind::Null) {
        add_values(&Field::root(&source, &tree), settings);
    }
    problems.extend(source.into_problems());
}

fn add_values(file: &Field<'_>, settings: &mut Settings) {
    let sections = file.entries().unwrap_or_default();
    let section = |name| any_case(&sections, name).filter(|field| !field.is_null());
    let entries = |name| section(name).and_then(Field::entries).unwrap_or_default();
    if let Some(flag) = section("IsEncrypted").filter(|flag| flag.try_flag() == Some(true)) {
        let fix = "run `func settings decrypt`, or set the variables in the environment";
        return flag.warn("the settings are encrypted, so none of them is read", fix);
    }
    for (name, field) in entries("Values") {
        match (&field.node.kind, field.node.bare_flag()) {
            (_, Some(flag)) => settings.set_default(name, if flag { "True" } else { "False" }),
            (Kind::Bare(value) | Kind::Quoted(value), _) => settings.set_default(name, value),
            (Kind::Null, _) => {}
            (Kind::List(_) | Kind::Map(_), _) => field.warn(
                format!(
                    "{} is left out, and makes `func start` ignore the whole file",
                    field.name()
                ),
                "write its value as one string",
            ),
        }
    }
    for (name, field) in entries("ConnectionStrings") {
        let parts = field.is_map().then(|| field.entries()).flatten().unwrap_or_default();
        if let Some(value) = any_case(&parts, "ConnectionString").unwrap_or(&field).node.scalar() {
            settings.set_default(&format!("ConnectionStrings:{name}"), value);
        }
    }
}

fn any_case<'e, 'a>(entries: &'e [(&str, Field<'a>)], key: &str) -> Option<&'e Field<'a>> {
    entries.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, field)| field)
}
