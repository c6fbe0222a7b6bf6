use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use super::copy::{Copied, copy};
use super::transcript::{Step, Turn, read};
use crate::session::{Outcome, Owner, Run, SessionId, SessionName, Sessions, ToolCall, ToolResult};
use crate::settings::Settings;
use crate::store::FileStore;

/// Prompts repeat, and a turn may break off at its last calls.
fn conversation(random: &mut Rng) -> Vec<Turn> {
    let turn = |_| {
        let mut steps: Vec<_> = (0..random.usize(..4)).map(|_| round(random)).collect();
        match steps.last_mut().filter(|_| random.bool()) {
            Some(last) => last.calls.iter_mut().for_each(|(_, result)| *result = None),
            None => steps.push(Step { text: "done\n😀".into(), calls: Vec::new() }),
        }
        Turn { prompt: random.choice(["a", "b"]).unwrap().into(), steps }
    };
    (0..5).map(turn).collect()
}

fn round(random: &mut Rng) -> Step {
    let call = |random: &mut Rng| {
        let id = random.u64(..).to_string();
        let result = ToolResult::new(Outcome::Succeeded, format!("result {id}"));
        (ToolCall { id, name: "add".into(), arguments: "{}".into() }, Some(result))
    };
    let text = random.choice(["", "Let me see."]).unwrap().into();
    Step { text, calls: (0..random.usize(1..3)).map(|_| call(random)).collect() }
}

/// What the Python runtime appends after each model call; for a streamed turn, all of it again.
fn blocks(turn: &Turn, is_streamed: bool) -> Vec<String> {
    let line = |role, contents: Value| format!("{}\n", json!({"role": role, "contents": contents}));
    let text = |text| json!({"type": "text", "text": text});
    let (mut blocks, mut block) = (Vec::new(), line("user", json!([text(&turn.prompt)])));
    for step in &turn.steps {
        let calls = step.calls.iter().map(|(call, _)| {
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": {}})
        });
        block += &line("assistant", calls.chain([text(&step.text)]).collect());
        blocks.push(if is_streamed { block.clone() } else { std::mem::take(&mut block) });
        let results = step.calls.iter().filter_map(|(call, result)| {
            Some(json!({"type": "function_result", "call_id": call.id, "result": result.as_ref()?.text}))
        });
        block += &line("tool", results.collect());
    }
    blocks
}

async fn turns(file: &str) -> Vec<Turn> {
    read(file.as_bytes()).await.unwrap().turns
}

fn as_turn(run: &Run) -> Turn {
    let steps = run.main.steps.iter().map(|step| Step {
        text: step.text.clone(),
        calls: step.calls.iter().map(|call| (call.asked.clone(), call.result().cloned())).collect(),
    });
    Turn { prompt: run.request.prompt.clone(), steps: steps.collect() }
}

#[tokio::test]
async fn imports_at_any_moments_of_a_conversation_leave_each_turn_once() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(10));
    let sessions =
        Sessions::new(Arc::new(FileStore::new(folder.path().into())), &Settings::default());
    for _ in 0..60 {
        let said = conversation(&mut random);
        let name =
            SessionName { agent: "a".into(), owner: Owner::KeyHolder, id: SessionId::random() };
        let mut file = String::new();
        for block in said.iter().flat_map(|turn| blocks(turn, random.bool())).collect::<Vec<_>>() {
            file += &block;
            if random.bool() {
                assert_eq!(copy(&sessions, &name, &turns(&file).await).await, Ok(Copied::Written));
            }
        }
        assert_eq!(turns(&file).await, said);
        copy(&sessions, &name, &said).await.unwrap();
        assert_eq!(copy(&sessions, &name, &said).await, Ok(Copied::AlreadyHere));

        let log = sessions.open(&name);
        let session = log.current().await.unwrap();
        assert_eq!(session.runs.iter().map(as_turn).collect::<Vec<_>>(), said);
        assert_eq!(session.active_run(), None);
    }
}

#[tokio::test]
async fn turns_that_two_instances_wrote_at_once_are_told_apart() {
    let mut random = Rng::with_seed(10);
    for _ in 0..200 {
        let said = &conversation(&mut random)[..2];
        let [first, second] = [0, 1].map(|index| blocks(&said[index], random.bool()));
        let block = |blocks: &[String], index| blocks.get(index).cloned().unwrap_or_default();
        let file: String = (0..4).map(|at| block(&first, at) + &block(&second, at)).collect();
        assert_eq!(turns(&file).await, said, "{file}");
    }
}

#[tokio::test]
async fn a_finished_turn_is_no_repeat_though_the_model_reuses_its_call_ids() {
    let answer = Step { text: "done".into(), calls: Vec::new() };
    let turn = Turn { prompt: "a".into(), steps: vec![round(&mut Rng::with_seed(10)), answer] };
    assert_eq!(turns(&blocks(&turn, true).concat().repeat(2)).await, [turn.clone(), turn]);
}

#[tokio::test]
async fn lines_in_any_order_give_turns_or_an_error_with_the_line() {
    let mut random = Rng::with_seed(10);
    for _ in 0..200 {
        let said = conversation(&mut random);
        let file: String = said.iter().flat_map(|turn| blocks(turn, true)).collect();
        let mut lines: Vec<_> = file.split_inclusive('\n').collect();
        random.shuffle(&mut lines);
        match read(lines.concat().as_bytes()).await {
            Ok(read) => assert_eq!(
                read.turns.len() + read.repairs.repeats,
                file.matches("\"user\"").count()
            ),
            Err(error) => assert!(format!("{error:#}").ends_with(": it answers no prompt")),
        }
    }
}
