//! The model's arguments, made into a request.

use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use crate::app::WebRequest;

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// These steer the connection or, in the last case, ask for a body that we would not unpack.
const DROPPED_HEADERS: [&str; 10] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "trailer",
    "proxy-authorization",
    "proxy-connection",
    "accept-encoding",
];

type Strings = std::collections::BTreeMap<String, String>;

/// An unknown key is refused: without `params` or `data`, the request would not be the one meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// The whole URL, with its scheme.
    pub url: String,
    /// The default is GET.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = METHODS, "default" = "GET"))]
    method: Option<String>,
    /// Request headers.
    #[schemars(with = "Option<Strings>")]
    headers: Option<Map<String, Value>>,
    /// Parameters to add to the URL's query.
    #[schemars(with = "Option<Strings>")]
    query: Option<Map<String, Value>>,
    /// A body to send as it is. Not together with `json`.
    body: Option<String>,
    /// A value to send as a JSON body. Not together with `body`.
    json: Option<Value>,
}

impl Arguments {
    /// `url` is the checked form of `self.url`. The error is for the model.
    pub fn into_request(self, mut url: Url, settings: &WebRequest) -> Result<Request, String> {
        let Self { url: _, method, headers, query, body, json } = self;
        let method = method.as_deref().unwrap_or("GET").trim().to_ascii_uppercase();
        let method = (method.parse::<Method>().ok().filter(|_| METHODS.contains(&&*method)))
            .ok_or_else(|| format!("`method` must be one of {}.", METHODS.join(", ")))?;
        for (name, value) in pairs("query", query)? {
            url.query_pairs_mut().append_pair(&name, &value);
        }
        let mut request = Request::new(method, url);
        *request.timeout_mut() = Some(settings.timeout);
        for (name, value) in pairs("headers", headers)? {
            let header = HeaderName::try_from(name.trim()).ok();
            let (name, value) =
                (header.zip(HeaderValue::try_from(value.trim()).ok())).ok_or_else(|| {
                    format!("the header {name:?} has a character that is not allowed.")
                })?;
            if !DROPPED_HEADERS.contains(&name.as_str()) {
                request.headers_mut().append(name, value);
            }
        }
        let body = match (body.filter(|body| !body.is_empty()), json) {
            (Some(_), Some(_)) => return Err("give `body` or `json`, not both.".into()),
            (None, Some(json)) => {
                let json_type = HeaderValue::from_static("application/json");
                request.headers_mut().entry(CONTENT_TYPE).or_insert(json_type);
                json.to_string()
            }
            (body, None) => body.unwrap_or_default(),
        };
        let (size, limit) = (body.len(), settings.max_request_bytes);
        if size > limit {
            return Err(format!("the body has {size} bytes, and the limit is {limit}."));
        }
        // Servers answer 411 to these methods without a length, and the client gives none for 0.
        if matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH) {
            request.headers_mut().insert(reqwest::header::CONTENT_LENGTH, size.into());
        }
        *request.body_mut() = (size > 0).then(|| body.into());
        Ok(request)
    }
}

/// Models write `{"page": 2}` whatever the schema says, and its meaning is clear.
fn pairs(key: &str, map: Option<Map<String, Value>>) -> Result<Vec<(String, String)>, String> {
    let pair = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(format!("the value of {name:?} in `{key}` must be a string.")),
    };
    map.into_iter().flatten().map(pair).collect()
}
