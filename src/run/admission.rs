//! Who gets a session next. A pure function of the log, decided again whenever the log moves.

use std::time::Duration;

use super::error::{Code, RunError};
use crate::app::OnBusy;
use crate::session::{Event, Request, Run, RunState, Session};

/// A claim that is silent for this long, by the store's clock, may be taken over.
pub(super) const TAKEOVER: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub enum Want {
    /// A new turn, or with a key that the log knows, that key's run.
    Prompt(Request),
    /// To go on with the run that has this id.
    Resume(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The run with this id is now ours to drive.
    Claimed(String),
    /// The run has got as far as it can; its result stands.
    Settled(Box<Run>),
    Wait,
    Refused(RunError),
}

pub(super) struct Applicant<'a> {
    pub want: &'a Want,
    pub on_busy: OnBusy,
    pub holder: &'a str,
    /// The id for the run, if it turns out to be a new one.
    pub new_run: &'a str,
    /// Whether a holder is at work, if it is of this process. For others, only silence tells.
    pub is_alive: &'a (dyn Fn(&str) -> Option<bool> + Sync),
}

impl Applicant<'_> {
    pub fn decide(&self, session: &Session, silence: Duration) -> (Option<Vec<Event>>, Verdict) {
        let mut events = Vec::new();
        let verdict = self.consider(session, silence, &mut events).unwrap_or_else(Verdict::Refused);
        (Some(events).filter(|events| !events.is_empty()), verdict)
    }

    fn consider(
        &self,
        session: &Session,
        silence: Duration,
        events: &mut Vec<Event>,
    ) -> Result<Verdict, RunError> {
        let own = self.own_run(session)?;
        if let Some(run) = own.filter(|run| run.is_at_rest() && !run.has_failed()) {
            return Ok(Verdict::Settled(Box::new(run.clone())));
        }
        if own.is_none_or(Run::has_failed) && session.is_full() {
            return Err(Code::Closed.because("the session's log is full; start a new session"));
        }
        for ahead in session.runs.iter().filter(|run| !run.has_ended()) {
            let is_left = match &ahead.state {
                RunState::Running { holder } => {
                    !(self.is_alive)(holder).unwrap_or(silence < TAKEOVER)
                }
                RunState::Decided => silence >= TAKEOVER,
                RunState::Queued | RunState::Parked | RunState::Ended(_) => false,
            };
            if own.is_some_and(|run| run.id == ahead.id) {
                let is_held = matches!(ahead.state, RunState::Running { .. }) && !is_left;
                return Ok(if is_held { Verdict::Wait } else { self.resume(ahead, events) });
            } else if is_left {
                let left = Code::Interrupted.because("the run's host stopped before the run ended");
                events.push(Event::RunEnded { run: ahead.id.clone(), ending: (&left).into() });
            } else if ahead.state == RunState::Parked {
                return Err(Code::Parked
                    .because("the session waits for an approval; decide it or cancel the run"));
            } else if self.on_busy == OnBusy::Reject && own.is_none() {
                return Err(Code::Busy.because("the session is busy with another run"));
            } else {
                return Ok(Verdict::Wait);
            }
        }
        Ok(match (own, self.want) {
            (Some(failed), _) => self.resume(failed, events),
            (None, Want::Prompt(request)) => {
                let (run, holder) = (self.new_run.to_owned(), Some(self.holder.to_owned()));
                events.push(Event::RunStarted {
                    run: run.clone(),
                    holder,
                    request: request.clone(),
                });
                Verdict::Claimed(run)
            }
            (None, Want::Resume(_)) => Verdict::Refused(no_such_run()),
        })
    }

    fn own_run<'s>(&self, session: &'s Session) -> Result<Option<&'s Run>, RunError> {
        match self.want {
            Want::Resume(id) => session.run(id).map(Some).ok_or_else(no_such_run),
            Want::Prompt(request) => run_with_key(session, request),
        }
    }

    fn resume(&self, run: &Run, events: &mut Vec<Event>) -> Verdict {
        events.push(Event::RunResumed { run: run.id.clone(), holder: self.holder.to_owned() });
        Verdict::Claimed(run.id.clone())
    }
}

/// The run that `request` repeats, if any.
pub(super) fn run_with_key<'s>(
    session: &'s Session,
    request: &Request,
) -> Result<Option<&'s Run>, RunError> {
    let Some(key) = &request.key else { return Ok(None) };
    let has_key = |run: &&Run| run.request.key.as_ref().is_some_and(|known| known.id == key.id);
    match session.runs.iter().rfind(has_key) {
        Some(run) if run.request.key != request.key => {
            Err(Code::KeyReused
                .because("this Idempotency-Key was already used with another request"))
        }
        found => Ok(found),
    }
}

pub(super) fn no_such_run() -> RunError {
    Code::NotFound.because("there is no such run")
}
