//! Who is asking, and so whose sessions a request can name.

use axum::http::request::Parts;

use super::routes::{Endpoint, Route};
use crate::app::Auth;
use crate::run::{Code, RunError, Runtime};
use crate::session::{Owner, User};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Caller {
    pub owner: Owner,
    /// `Some` exactly when the owner is a user.
    pub user: Option<User>,
    /// Has shown the host a key, and so is the app's own back end or its operator.
    pub holds_key: bool,
    /// Has come through `ops/` with the master key, and may name any owner.
    pub is_ops: bool,
}

pub(super) async fn identify(
    _runtime: &Runtime,
    route: &Route,
    _parts: &Parts,
) -> Result<Caller, RunError> {
    let is_ops = route.endpoint == Endpoint::Ops;
    match route.auth {
        Auth::Anonymous => {
            Ok(Caller { owner: Owner::Anonymous, user: None, holds_key: false, is_ops })
        }
        Auth::Key { trust_user_header: false, .. } => {
            Ok(Caller { owner: Owner::KeyHolder, user: None, holds_key: true, is_ops })
        }
        Auth::Key { .. } | Auth::Entra(_) | Auth::Jwt(_) => {
            Err(Code::NotImplemented
                .because("this agent signs users in, which is not supported yet"))
        }
    }
}
