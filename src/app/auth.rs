//! Who may call a route.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Auth {
    Anonymous,
    /// A key that the Functions host checks. Its holder may be trusted to name a user.
    Key {
        admin: bool,
        trust_user_header: bool,
    },
    Entra(Entra),
    Jwt(Jwt),
}

impl Default for Auth {
    fn default() -> Self {
        Self::Key { admin: false, trust_user_header: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entra {
    pub tenant_id: Option<String>,
    pub allowed_audiences: Vec<String>,
    pub allowed_client_ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Jwt {
    pub issuer: String,
    pub audience: Vec<String>,
    pub jwks_url: Option<String>,
    pub roles_claim: String,
}

/// The key that the Functions host asks for before it calls us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AuthLevel {
    Anonymous,
    Function,
    Admin,
}

impl Auth {
    pub fn level(&self) -> AuthLevel {
        match self {
            Self::Key { admin: true, .. } => AuthLevel::Admin,
            Self::Key { admin: false, .. } => AuthLevel::Function,
            Self::Anonymous | Self::Entra(_) | Self::Jwt(_) => AuthLevel::Anonymous,
        }
    }
}
