//! The checks of a URL's text. They come before the `url` crate sees it, because that reads
//! `0x7f.1` as `127.0.0.1` and mends much else that other parsers read differently.

use std::net::Ipv4Addr;

use url::{Host, Url};

use super::refusal::Refusal::{self, *};
use crate::app::WebRequest;

/// The URL, if all is well but for the addresses of its host.
pub(super) fn check(text: &str, settings: &WebRequest) -> Result<Url, Refusal> {
    let text = text.trim();
    let Parts { scheme, has_userinfo, written_host, port } = split(text).ok_or(MalformedUrl)?;
    let is_web = scheme == "https" || scheme == "http";
    let is_odd_ip = is_non_canonical_ip(written_host);
    let host = Host::parse(written_host).ok().filter(|_| !is_odd_ip);
    let is_port = |port: &str| !port.starts_with('+') && port.parse::<u16>().is_ok_and(|n| n > 0);
    let is_allowed = |hosts: &Vec<String>| match &host {
        Some(host) => hosts.iter().any(|allowed| is_same_host(allowed, host)),
        None => hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(written_host)),
    };
    let checks = [
        (is_web && host.is_none() && !is_odd_ip, MalformedUrl),
        (has_userinfo, Userinfo),
        (!is_web, UnsupportedScheme),
        (settings.require_https && scheme != "https", HttpsRequired),
        (!port.is_empty() && !is_port(port), InvalidPort),
        (!settings.allowed_hosts.as_ref().is_none_or(is_allowed), NotInAllowlist),
        (is_odd_ip, NonCanonicalIp),
    ];
    if let Some((_, refusal)) = checks.into_iter().find(|(fails, _)| *fails) {
        return Err(refusal);
    }
    // The host that was checked must be the one that is called.
    let agrees = |url: &Url| url.host().map(|host| host.to_owned()) == host;
    Url::parse(text).ok().filter(agrees).ok_or(MalformedUrl)
}

struct Parts<'a> {
    scheme: String,
    has_userinfo: bool,
    written_host: &'a str,
    port: &'a str,
}

fn split(text: &str) -> Option<Parts<'_>> {
    let (scheme, rest) = text.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_scheme = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if !is_scheme || authority.contains('\\') || text.contains(char::is_control) {
        return None;
    }
    let address = authority.rsplit('@').next()?;
    let (written_host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, port),
        _ => (address, ""),
    };
    let has_userinfo = authority.contains('@');
    Some(Parts { scheme: scheme.to_ascii_lowercase(), has_userinfo, written_host, port })
}

/// Numbers that are not four plain decimal ones, or any other spelling that a parser takes for such.
fn is_non_canonical_ip(host: &str) -> bool {
    let is_number = |label: &str| match label.strip_prefix("0x").or(label.strip_prefix("0X")) {
        Some(hex) => hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_digit()),
    };
    let bare = without_root(host);
    let is_numeric =
        bare.split('.').all(is_number) || matches!(Host::parse(host), Ok(Host::Ipv4(_)));
    is_numeric && bare.parse::<Ipv4Addr>().is_err()
}

fn is_same_host(allowed: &str, host: &Host) -> bool {
    match (allowed.parse().map(Host::Ipv6).or_else(|_| Host::parse(allowed)), host) {
        (Ok(Host::Domain(allowed)), Host::Domain(name)) => allowed == without_root(name),
        (allowed, host) => allowed.as_ref() == Ok(host),
    }
}

fn without_root(host: &str) -> &str {
    host.strip_suffix('.').unwrap_or(host)
}
