//! JSON that stays text while it is taken apart and put together, so that no number is rounded.

use std::fmt;

use chrono::{DateTime, FixedOffset, NaiveDateTime};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// The text of one valid JSON value.
#[derive(Clone)]
pub struct Raw(String);

/// The members of an object, in order.
#[derive(Clone, Default)]
pub struct Object(pub Vec<(String, Raw)>);

impl Raw {
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn of(value: impl Into<Value>) -> Self {
        Self(value.into().to_string())
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        Self(format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.0)).join(",")))
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    pub fn as_string(&self) -> Option<String> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn as_array(&self) -> Option<Vec<Self>> {
        serde_json::from_str(&self.0).ok()
    }

    pub fn as_object(&self) -> Option<Object> {
        serde_json::from_str(&self.0).ok()
    }

    /// A string's content, or any other value's JSON.
    pub fn text(&self) -> String {
        self.as_string().unwrap_or_else(|| self.0.clone())
    }

    /// The value that a string holds as JSON, or else this one.
    pub fn unquoted(self) -> Self {
        self.as_string().and_then(|text| Self::parse(&text)).unwrap_or(self)
    }
}

impl Object {
    /// A member other than null, by its name in any letter case.
    pub fn get(&self, name: &str) -> Option<&Raw> {
        let exact = self.0.iter().find(|(key, _)| key == name);
        let member =
            exact.or_else(|| self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
        member.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(Raw::text)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.text(name)?.parse().ok()
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        self.get(name)?.as_object()
    }

    /// A time without an offset is UTC.
    pub fn time(&self, name: &str) -> Option<DateTime<FixedOffset>> {
        let text = self.text(name)?;
        DateTime::parse_from_rfc3339(&text).ok().or_else(|| {
            let formats = ["%Y-%m-%dT%H:%M:%S%.f", "%m/%d/%Y %H:%M:%S"];
            let time = formats.iter().find_map(|f| NaiveDateTime::parse_from_str(&text, f).ok())?;
            Some(time.and_utc().fixed_offset())
        })
    }

    /// Adds a member, if there is a value for it.
    pub fn with(mut self, name: &str, value: impl Into<Option<Raw>>) -> Self {
        self.0.extend(value.into().map(|value| (name.to_owned(), value)));
        self
    }

    pub fn to_raw(&self) -> Raw {
        let members =
            self.0.iter().map(|(name, value)| format!("{}:{}", Raw::of(&**name).0, value.0));
        Raw(format!("{{{}}}", Vec::from_iter(members).join(",")))
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get().to_owned()))
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(member) = members.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
