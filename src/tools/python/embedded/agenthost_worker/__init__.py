"""The process that runs an app's Python tools. `protocol.rs` describes its messages."""
