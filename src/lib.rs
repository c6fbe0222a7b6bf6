//! Runs a folder of `.agent.md` files as an Azure Functions custom handler, or alone on a laptop.

pub mod app;
pub mod functions;
pub mod http;
pub mod json;
pub mod settings;
