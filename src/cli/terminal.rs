//! The terminal of `run`. The answer alone goes to stdout, so that it can be piped.

use std::io::{BufRead, IsTerminal, Write};

use anstream::{eprint, eprintln};
use anyhow::Result;
use clap::builder::styling::Style;
use rustyline::DefaultEditor;
use rustyline::config::{Behavior, Config};
use rustyline::error::ReadlineError;
use serde_json::{Value, json};

const FAINT: Style = Style::new().dimmed();
const SHOWN_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Input(Option<DefaultEditor>);

impl Input {
    /// `None` at the end of input.
    pub async fn line(&mut self, prompt: &'static str) -> Result<Option<String>> {
        if !std::io::stdin().is_terminal() {
            return Ok(tokio::task::spawn_blocking(|| {
                std::io::stdin().lock().lines().next().transpose()
            })
            .await??);
        }
        // On the terminal itself, since stdout may be a pipe.
        let config =
            Config::builder().auto_add_history(true).behavior(Behavior::PreferTerm).build();
        let mut editor = self.0.take().map_or_else(|| DefaultEditor::with_config(config), Ok)?;
        let (line, editor) =
            tokio::task::spawn_blocking(move || (editor.readline(prompt), editor)).await?;
        self.0 = Some(editor);
        match line {
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
            line => Ok(Some(line?)),
        }
    }

    /// Anything but a yes refuses, and is the reason. `None` if there is nobody to ask.
    pub async fn decide(&mut self, request: &Value) -> Result<Option<Value>> {
        match request["tool_name"].as_str() {
            Some(tool) => {
                eprintln!("Approve {} {}?", harmless(tool), harmless(text(&request["arguments"])))
            }
            None => eprintln!("Approve the task {}?", harmless(text(&request["task"]))),
        }
        let Some(answer) = self.line("y, n, or why not> ").await? else { return Ok(None) };
        let (approve, reason) = match answer.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => (true, ""),
            "n" | "no" => (false, ""),
            _ => (false, answer.trim()),
        };
        Ok(Some(json!({"approve": approve, "reason": reason})))
    }
}

/// Shows the events of one stream.
pub(super) struct Screen {
    shows_answer: bool,
    /// The type and the agent of the text that the last line is still open for.
    open: Option<(Value, Value)>,
}

impl Screen {
    pub fn new(shows_answer: bool) -> Self {
        Self { shows_answer, open: None }
    }

    pub fn show(&mut self, event: &Value) -> std::io::Result<()> {
        let (kind, mut stdout) = (text(&event["type"]), std::io::stdout());
        let is_text = kind == "intermediate" || (kind == "delta" && self.shows_answer);
        let voice = is_text.then(|| (event["type"].clone(), event["agent"].clone()));
        if voice != self.open {
            match std::mem::replace(&mut self.open, voice) {
                Some((kind, _)) if kind == "delta" => writeln!(stdout)?,
                Some(_) => eprintln!(),
                None => {}
            }
            if let (true, Some(agent)) = (is_text, event["agent"].as_str()) {
                eprintln!("{FAINT}[{agent}]{FAINT:#}");
            }
        }
        let (content, tool) = (text(&event["content"]), shortened(&event["tool_name"]));
        match kind {
            "delta" if is_text && stdout.is_terminal() => write!(stdout, "{}", harmless(content))?,
            "delta" if is_text => write!(stdout, "{content}")?,
            "intermediate" => eprint!("{FAINT}{}{FAINT:#}", harmless(content)),
            "tool_start" => {
                eprintln!("{FAINT}→ {tool} {}{FAINT:#}", shortened(&event["arguments"]))
            }
            "tool_end" => eprintln!("{FAINT}← {tool}: {}{FAINT:#}", shortened(&event["result"])),
            _ => {}
        }
        stdout.flush()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A model's text must not be able to steer the terminal.
fn harmless(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

fn shortened(value: &Value) -> String {
    let line = harmless(text(value)).replace('\n', " ");
    match line.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
