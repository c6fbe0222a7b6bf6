fn main() -> std::process::ExitCode {
    agenthost::Cli::new().run()
}
