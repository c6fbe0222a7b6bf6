//! Edits to a JSON file that leave its author's comments, order and layout alone.

use anyhow::{Context, Result, anyhow};
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde_json::Value;

/// An object whose keys count in any letter case, as they do for the host and Core Tools.
pub struct Section(CstObject);

/// Gives `text` back with the changes that `change` makes. Blank text is an empty object.
pub fn edit(text: &str, change: impl FnOnce(&Section) -> Result<()>) -> Result<String> {
    let text = if text.trim().is_empty() { "{}\n" } else { text };
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let root = CstRootNode::parse(text, &options).map_err(|error| anyhow!("{error}"))?;
    change(&Section(root.object_value_or_create().context("it must hold a JSON object")?))?;
    Ok(root.to_string())
}

impl Section {
    fn properties(&self, name: &str) -> impl Iterator<Item = CstObjectProp> {
        let is_named = move |property: &CstObjectProp| {
            property.decoded_name().is_some_and(|key| key.eq_ignore_ascii_case(name))
        };
        self.0.properties().into_iter().filter(is_named)
    }

    /// Null where there is none.
    pub fn get(&self, name: &str) -> Value {
        let value = self.properties(name).last().and_then(|property| property.value());
        let parse = |text: String| parse_to_serde_value(&text, &ParseOptions::default()).ok();
        value.and_then(|value| parse(value.to_string())).unwrap_or_default()
    }

    pub fn set(&self, name: &str, value: impl Into<CstInputValue>) {
        match self.properties(name).last() {
            Some(property) => property.set_value(value.into()),
            None => drop(self.0.append(name, value.into())),
        }
    }

    pub fn remove(&self, name: &str) {
        self.properties(name).for_each(CstObjectProp::remove);
    }

    /// The object under `name`, which is added where there is none.
    pub fn section(&self, name: &str) -> Result<Self> {
        if self.get(name).is_null() {
            self.set(name, CstInputValue::Object(Vec::new()));
        }
        let object = self.properties(name).last().and_then(|property| property.object_value());
        object.map(Self).with_context(|| format!("`{name}` must be an object"))
    }
}
