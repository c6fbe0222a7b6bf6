//! App settings: the environment, read once and passed down as a value.

use std::collections::BTreeMap;
use std::fmt;

/// The process environment, with the values of `local.settings.json` under it on a laptop.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn from_environment() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Adds `name` unless it already has a non-empty value, as Core Tools does.
    pub fn set_default(&mut self, name: &str, value: &str) {
        if self.exact(name).is_none_or(str::is_empty) {
            self.0.insert(name.to_owned(), value.to_owned());
        }
    }

    /// The value as it stands, for `$NAME` substitution.
    pub fn exact(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// A trimmed, non-blank value. The Functions host reads names in any letter case, so we do.
    pub fn get(&self, name: &str) -> Option<&str> {
        let any_case = self.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let values = self.exact(name).into_iter().chain(any_case.map(|(_, value)| value));
        values.map(str::trim).find(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        let on =
            |value: &str| ["true", "1", "yes", "y"].iter().any(|w| value.eq_ignore_ascii_case(w));
        self.get(name).is_some_and(on)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Names only: the values are often secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
