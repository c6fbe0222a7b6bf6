//! Signing in to Azure: Entra tokens, and the forms that a storage connection takes.

mod account;
mod identity;
mod shared_key;

pub use account::{Service, StorageAccount};
pub use identity::Identities;
