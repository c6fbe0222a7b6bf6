//! Who is asking, and so whose sessions a request can name.

use crate::app::Auth;
use crate::run::{Code, RunError};
use crate::session::Owner;

pub(super) fn identify(auth: &Auth) -> Result<Owner, RunError> {
    match auth {
        Auth::Anonymous => Ok(Owner::Anonymous),
        Auth::Key { trust_user_header: false, .. } => Ok(Owner::KeyHolder),
        Auth::Key { .. } | Auth::Entra(_) | Auth::Jwt(_) => {
            Err(Code::NotImplemented
                .because("this agent signs users in, which is not supported yet"))
        }
    }
}
