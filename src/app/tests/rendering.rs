//! Problems as the terminal shows them.

use super::*;

fn rendered(files: Pairs<'_>, settings: Pairs<'_>) -> String {
    let root = folder(files);
    let problems = load_from(&root, settings).problems;
    let styled: Vec<String> = problems.iter().map(|problem| problem.render(root.path())).collect();
    anstream::adapter::strip_str(&styled.join("\n")).to_string()
}

#[test]
fn a_problem_shows_its_line_and_fix() {
    let expected = "\
error: unknown key `limits.max_tol_calls`
 --> a.agent.md:5:3
  |
5 |   max_tol_calls: 3
  |   ^^^^^^^^^^^^^^^^
  |
  = help: did you mean `max_tool_calls`?";
    let text = agent_file("limits:\n  max_tol_calls: 3");
    assert_eq!(rendered(&[("a.agent.md", &text)], &[]), expected);
}

#[test]
fn no_secret_is_shown_whether_written_or_substituted() {
    let agent = "timeout: $S\ntrigger: {type: $S}\nsubagents: [{agent: $S}]\nmcp: {exclude: [$S]}
input_schema: {type: $S}\nsessions: {on_busy: $S}\napi_key: hunter2";
    let servers = r#"{"servers": {"one": {"url": "ftp://s.example?key=hunter2"}, "two": {
        "url": "https://s.example/x$hunter2",
        "headers": {"A B": "hunter2", "C": "x$hunter2",
          "D": ["hunter2"]}}}}"#;
    let config = "apikey: hunter2
system_tools:
  dynamic_sessions_code_interpreter:
    endpoint: https://s.example?key=hunter2";
    let output = rendered(
        &[
            ("a.agent.md", &agent_file(agent)),
            ("agents.config.yaml", config),
            ("mcp.json", servers),
            ("local.settings.json", r#"{"Values": {"K": "hunter2" "L": ""}}"#),
        ],
        &[("S", "hunter2")],
    );
    assert_eq!(output.matches("= help: ").count(), 15, "{output}");
    assert!(output.contains("4 |     endpoint: …\n"), "{output}");
    assert!(!output.contains("hunter2"), "{output}");
}

#[test]
fn a_files_control_characters_never_reach_the_terminal() {
    let root = folder(&[("a.agent.md", &agent_file("\"\\e]0;x\\a\": \u{1b}]0;x\u{7}"))]);
    let output = load_from(&root, &[]).problems[0].render(root.path());
    assert!(!output.contains("\u{1b}]") && !output.contains('\u{7}'), "{output:?}");
}
