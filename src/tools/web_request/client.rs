//! An HTTP client that can reach public addresses only.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Request, Response};
use url::Host;

use super::address;
use super::refusal::Refusal;
use crate::net::{root_cause, was_never_sent};

/// Built on first use, and shared by all agents. It keeps no cookies.
pub struct PublicClient {
    guard: Guard,
    client: OnceLock<Result<reqwest::Client, String>>,
}

pub(super) enum SendError {
    Refused(Refusal),
    /// Nothing reached the server, for this reason.
    NotSent(String),
    /// The server may have got the request.
    Lost(reqwest::Error),
}

impl Default for PublicClient {
    fn default() -> Self {
        Self { guard: Guard(address::refusal), client: OnceLock::new() }
    }
}

impl PublicClient {
    /// Lets a test reach its own server.
    #[cfg(test)]
    pub(super) fn with_policy(policy: fn(IpAddr) -> Option<Refusal>) -> Self {
        Self { guard: Guard(policy), client: OnceLock::new() }
    }

    pub(super) async fn send(&self, request: Request) -> Result<Response, SendError> {
        // The resolver is asked about names only.
        let literal: Option<IpAddr> = match request.url().host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            Some(Host::Domain(_)) | None => None,
        };
        if let Some(refusal) = literal.and_then(self.guard.0) {
            return Err(SendError::Refused(refusal));
        }
        let client = self.client.get_or_init(|| self.build()).as_ref();
        let client = client.map_err(|why| SendError::NotSent(why.clone()))?;
        client.execute(request).await.map_err(|error| {
            let error = error.without_url();
            let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
            match causes.find_map(|cause| cause.downcast_ref()) {
                Some(&refusal) => SendError::Refused(refusal),
                None if was_never_sent(&error) => SendError::NotSent(root_cause(&error)),
                None => SendError::Lost(error),
            }
        })
    }

    fn build(&self) -> Result<reqwest::Client, String> {
        reqwest::Client::builder()
            .user_agent(concat!("agenthost/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(10))
            .dns_resolver(self.guard)
            // A proxy would look the name up again, and a redirect would skip the checks of the URL.
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .map_err(|error| format!("cannot set up HTTPS: {}", root_cause(&error)))
    }
}

/// The check sits in the connection's own look-up, so a name has no second answer to give.
#[derive(Clone, Copy)]
pub(super) struct Guard(pub fn(IpAddr) -> Option<Refusal>);

impl Guard {
    /// One bad address refuses the name.
    pub fn admit(self, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Refusal> {
        match addresses.iter().map(SocketAddr::ip).find_map(self.0) {
            Some(refusal) => Err(refusal),
            None if addresses.is_empty() => Err(Refusal::DnsFailed),
            None => Ok(addresses),
        }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = *self;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await;
            let admitted = guard.admit(found.into_iter().flatten().collect())?;
            Ok(Box::new(admitted.into_iter()) as Addrs)
        })
    }
}
