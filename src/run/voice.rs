//! Which of a model's text a listener hears as it comes. The rest reaches them once it is stored.

use std::sync::Arc;

use parking_lot::Mutex;

use super::agent_loop::Worker;
use super::{Progress, Spoken};
use crate::model::{Fragment, Listener};
use crate::session::{Part, Run};

/// An agent that is about to hand over seldom says more than this first.
const PREAMBLE_BYTES: usize = 240;

impl Worker<'_> {
    pub fn listener(&self, run: &Run) -> Option<Listener> {
        let observer = self.claim.observer.clone()?;
        let part = match run.speeches.last() {
            _ if self.thread.is_main() => Part::Answer,
            Some(speech) if self.thread.is_speech() && speech.part != Part::Candidate => {
                speech.part
            }
            _ => return None,
        };
        let agent = self.speaker();
        // Until it grows long, the text of an agent that can hand over may not be the answer.
        let held = Mutex::new((agent.is_some() && self.thread.is_main()).then(String::new));
        Some(Arc::new(move |fragment| {
            let say = |fragment: Fragment| {
                observer(Progress::Spoken(Spoken {
                    fragment,
                    agent: agent.as_deref(),
                    is_answer: part == Part::Answer,
                }))
            };
            let held = &mut *held.lock();
            match (fragment, held.as_mut()) {
                (Fragment::Answer(text), Some(start)) => *start += text,
                _ => say(fragment),
            }
            if let Some(start) = held.take_if(|start| start.len() > PREAMBLE_BYTES) {
                say(Fragment::Answer(&start));
            }
        }))
    }

    /// Only a team's steps name their agent.
    pub fn speaker(&self) -> Option<String> {
        self.root.team.as_ref().map(|_| self.agent.slug.clone())
    }
}
