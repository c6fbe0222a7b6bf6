pub mod routes;
pub mod template;
