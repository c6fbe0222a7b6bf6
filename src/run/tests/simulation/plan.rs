//! What the callers of one schedule set out to do.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Sent again with its key until it is answered.
    Chat,
    /// Without a key, and so sent only once.
    Once,
    Background,
    /// In a session of its own. It is also delivered while, and after, it is worked on.
    Trigger,
}

#[derive(Clone, Debug)]
pub struct Prompt {
    pub kind: Kind,
    pub session: String,
    pub script: String,
}

#[derive(Debug)]
pub struct Plan {
    /// For delays, and for choices that are made on the way.
    pub seed: u64,
    pub app: usize,
    pub instances: usize,
    /// Callers work side by side, each through its own prompts in turn.
    pub callers: Vec<Vec<Prompt>>,
    /// When the chat session is cancelled, in milliseconds from the start.
    pub cancels: Vec<u64>,
}

impl Plan {
    pub fn random(rng: &mut Rng) -> Self {
        use Kind::*;
        let mut callers = vec![Vec::new(); rng.usize(1..=3)];
        for number in 0..rng.usize(2..=3) {
            let kind = rng.choice([Chat, Chat, Chat, Once, Background, Background, Trigger]);
            let (name, caller) = (format!("T{number}"), rng.usize(..callers.len()));
            callers[caller].push(prompt(kind.unwrap(), &script(&name, false, rng)));
        }
        let cancels = (0..rng.usize(..6).saturating_sub(3)).map(|_| 1 << rng.u32(5..16)).collect();
        Self {
            seed: rng.u64(..),
            app: rng.usize(..3),
            instances: rng.usize(2..=3),
            callers,
            cancels,
        }
    }

    /// A short schedule that makes each kind of call and write.
    pub fn with_everything() -> Self {
        let chats = vec![
            prompt(Kind::Chat, "T0 | count a & delegate_helper D / send b"),
            prompt(Kind::Background, "T1 | pay c"),
        ];
        let callers = vec![chats, vec![prompt(Kind::Trigger, "T2 | send d & tally e")]];
        Self { seed: 0, app: 0, instances: 2, callers, cancels: Vec::new() }
    }

    pub fn sessions(&self) -> Vec<&str> {
        let prompts = self.callers.iter().flatten();
        let own = prompts.filter(|prompt| prompt.kind == Kind::Trigger);
        own.map(|prompt| prompt.session.as_str()).chain(["s"]).collect()
    }
}

fn prompt(kind: Kind, script: &str) -> Prompt {
    let session = if kind == Kind::Trigger { &script[..2] } else { "s" };
    Prompt { kind, session: session.into(), script: script.into() }
}

/// Every call in it has a label of its own.
fn script(name: &str, is_delegate: bool, rng: &mut Rng) -> String {
    let (then, and) = if is_delegate { (" / ", " + ") } else { (" | ", " & ") };
    let seconds = |rng: &mut Rng| rng.choice(["", "", "", " 1", " 2", " 5"]).unwrap();
    let mut steps = vec![format!("{name}{}", seconds(rng))];
    for step in 0..rng.usize(..=2) {
        let calls: Vec<_> = (0..rng.usize(1..=2))
            .map(|index| {
                let label = format!("{name}.{step}{index}");
                let tools = ["send", "send", "count", "count", "look", "tally", "pay", "delegate"];
                match tools[rng.usize(..tools.len() - usize::from(is_delegate))] {
                    "delegate" => format!("delegate_helper {}", script(&label, true, rng)),
                    tool => format!("{tool} {label}{}", seconds(rng)),
                }
            })
            .collect();
        steps.push(calls.join(and));
    }
    steps.join(then)
}
