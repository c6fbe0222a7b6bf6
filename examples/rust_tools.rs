//! A handler of your own: every `agenthost` command, plus a tool written in Rust.

use agenthost::{Cli, RustTool, ToolError};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Slots {
    /// The length of the meeting, in minutes.
    minutes: u32,
    speakers: u32,
}

async fn minutes_each(Slots { minutes, speakers }: Slots) -> Result<u32, ToolError> {
    minutes.checked_div(speakers).ok_or(ToolError::for_model("there must be a speaker"))
}

fn main() -> std::process::ExitCode {
    let tool = RustTool::new("minutes_each", "Shares a meeting among its speakers.", minutes_each);
    Cli::new().tool(tool.idempotent()).run()
}
