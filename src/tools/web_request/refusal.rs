//! Why a request is not sent.

/// In the order of the checks. The words are those that the model is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("malformed_url")]
    MalformedUrl,
    #[error("userinfo_not_allowed")]
    Userinfo,
    #[error("unsupported_scheme")]
    UnsupportedScheme,
    #[error("https_required")]
    HttpsRequired,
    #[error("invalid_port")]
    InvalidPort,
    #[error("not_in_allowlist")]
    NotInAllowlist,
    #[error("non_canonical_ip")]
    NonCanonicalIp,
    #[error("dns_resolution_failed")]
    DnsFailed,
    #[error("imds")]
    Imds,
    #[error("loopback")]
    Loopback,
    #[error("link_local")]
    LinkLocal,
    #[error("multicast")]
    Multicast,
    #[error("unspecified")]
    Unspecified,
    #[error("cgnat")]
    Cgnat,
    #[error("ula")]
    Ula,
    #[error("private")]
    Private,
    #[error("reserved")]
    Reserved,
}
