//! The HTTP client that models, storage, identity and MCP share, and what all clients need.

mod tls;

use std::borrow::Cow;
use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use url::{Host, Url};

/// Built on first use.
#[derive(Clone, Debug, Default)]
pub struct Net(Arc<OnceLock<Result<reqwest::Client, String>>>);

impl Net {
    pub fn client(&self) -> Result<&reqwest::Client, String> {
        let build = || {
            reqwest::Client::builder()
                .tls_backend_preconfigured(
                    tls::config().map_err(|error| format!("cannot set up HTTPS: {error}"))?,
                )
                .user_agent(concat!("agenthost/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(5))
                // Azure's load balancers drop a connection that is idle for four minutes.
                .tcp_keepalive(Duration::from_secs(60))
                // A redirect would carry our keys to a host that nobody configured.
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .map_err(|error| format!("cannot set up HTTPS: {}", root_cause(&error)))
        };
        self.0.get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

/// `None` unless it is a whole http or https URL.
pub fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether the request is certain not to have reached the server.
pub fn was_never_sent(error: &reqwest::Error) -> bool {
    error.is_connect() || error.is_builder()
}

/// The innermost error says what happened, and unlike the outer ones it quotes no URL.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}

/// The first `limit` bytes of a body, and whether there were more.
pub async fn read_up_to(
    mut response: reqwest::Response,
    limit: usize,
) -> reqwest::Result<(Bytes, bool)> {
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body.freeze(), true));
        }
    }
    Ok((body.freeze(), false))
}

/// The text of a body, in the charset that its `Content-Type` names, or else in UTF-8.
pub fn decode<'b>(body: &'b [u8], content_type: &str) -> Cow<'b, str> {
    let named =
        |parsed: Mime| Encoding::for_label(parsed.get_param(mime::CHARSET)?.as_str().as_bytes());
    content_type.parse().ok().and_then(named).unwrap_or(UTF_8).decode(body).0
}
