//! The checks are tested as pure functions. Only `calls` opens a connection, to its own server.

mod calls;
mod checks;
mod replies;
