//! Who gets a session next. A pure function of the log, decided again whenever the log moves.

use std::time::Duration;

use super::error::{Code, RunError};
use crate::app::{OnBusy, SessionPolicy};
use crate::session::{Event, Request, Run, RunState, Session, metadata};

/// A claim that is silent for this long, by the store's clock, may be taken over.
pub(super) const TAKEOVER: Duration = Duration::from_secs(20);
const MAX_QUEUED_RUNS: usize = 100;

#[derive(Clone, Debug)]
pub enum Want {
    /// A new turn, or with a key that the log knows, that key's run.
    Prompt(Request),
    /// The same, left to the work queue.
    Background(Request),
    /// To go on with the run that has this id.
    Resume(String),
    /// The same, but refused rather than kept waiting.
    Dequeue(String),
}

impl Want {
    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Prompt(request) | Self::Background(request) => Some(request),
            Self::Resume(_) | Self::Dequeue(_) => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The run with this id is now ours to drive.
    Claimed(String),
    /// The run with this id now waits for the work queue.
    Queued(String),
    /// The run needs nothing of us.
    Settled(Box<Run>),
    Wait,
}

/// Whether a holder is at work, if it is of this process. For others, only silence tells.
pub(super) type IsAlive<'a> = &'a (dyn Fn(&str) -> Option<bool> + Sync);

pub(super) struct Applicant<'a> {
    pub want: &'a Want,
    pub policy: &'a SessionPolicy,
    /// An id that names no session is an error, and not the start of a new one.
    pub must_exist: bool,
    pub holder: &'a str,
    /// The id for the run, if it turns out to be a new one.
    pub new_run: &'a str,
    pub is_alive: IsAlive<'a>,
}

impl Applicant<'_> {
    pub fn decide(
        &self,
        session: &Session,
        silence: Duration,
    ) -> (Option<Vec<Event>>, Result<Verdict, RunError>) {
        let mut events = Vec::new();
        let verdict = self.consider(session, session.unheard_for(silence), &mut events);
        (Some(events).filter(|events| !events.is_empty()), verdict)
    }

    fn consider(
        &self,
        session: &Session,
        silence: Duration,
        events: &mut Vec<Event>,
    ) -> Result<Verdict, RunError> {
        let is_background = matches!(self.want, Want::Background(_));
        let own = self.own_run(session)?;
        match own {
            Some(run) if run.has_failed() => self.check_takes_turns(session, silence)?,
            Some(run) if run.is_at_rest() || is_background => {
                return Ok(Verdict::Settled(Box::new(run.clone())));
            }
            Some(_) => {}
            None => {
                self.check_takes_turns(session, silence)?;
                self.check_request(session)?;
            }
        }
        for (place, ahead) in session.runs.iter().filter(|run| !run.has_ended()).enumerate() {
            let is_left = is_left(ahead, silence, self.is_alive);
            if own.is_some_and(|run| run.id == ahead.id) {
                if matches!(ahead.state, RunState::Running { .. }) && !is_left {
                    return self.wait();
                }
                break;
            } else if is_left {
                events.push(close_left(ahead));
            } else if ahead.state == RunState::Parked {
                return Err(Code::Parked
                    .because("the session waits for an approval; decide it or cancel the run"));
            } else if (self.policy.on_busy == OnBusy::Reject && own.is_none())
                || place >= MAX_QUEUED_RUNS
            {
                return Err(busy());
            } else if !is_background {
                return self.wait();
            }
        }
        let holder = (!is_background).then(|| self.holder.to_owned());
        let run = own.map_or(self.new_run, |run| &run.id).to_owned();
        events.push(match self.want.request().filter(|_| own.is_none()) {
            Some(request) => {
                Event::RunStarted { run: run.clone(), holder, request: request.clone() }
            }
            None => Event::RunResumed { run: run.clone(), holder },
        });
        Ok(if is_background { Verdict::Queued(run) } else { Verdict::Claimed(run) })
    }

    fn wait(&self) -> Result<Verdict, RunError> {
        if matches!(self.want, Want::Dequeue(_)) { Err(busy()) } else { Ok(Verdict::Wait) }
    }

    fn own_run<'s>(&self, session: &'s Session) -> Result<Option<&'s Run>, RunError> {
        let request = match self.want {
            Want::Resume(id) | Want::Dequeue(id) => {
                return session.run(id).map(Some).ok_or_else(no_such_run);
            }
            Want::Prompt(request) | Want::Background(request) => request,
        };
        let Some(key) = &request.key else { return Ok(None) };
        match session.run_with_key(&key.id) {
            Some(run) if run.request.key != request.key => Err(Code::KeyReused
                .because("this Idempotency-Key was already used with another request")),
            found => Ok(found),
        }
    }

    fn check_takes_turns(&self, session: &Session, silence: Duration) -> Result<(), RunError> {
        // A run in flight may yet fail and use up no turn. Whoever can wait for that does.
        let cannot_wait = matches!(self.want, Want::Background(_));
        let counts = |run: &&Run| {
            !run.has_failed()
                && (run.has_ended() || cannot_wait && !is_left(run, silence, self.is_alive))
        };
        let is_used_up = |most| session.runs.iter().filter(counts).count() >= most;
        if self.must_exist && !session.exists() {
            Err(no_such_session())
        } else if session.is_closed || self.policy.max_turns.is_some_and(is_used_up) {
            Err(closed())
        } else if session.is_full() {
            Err(Code::Closed.because("the session's log is full; start a new session"))
        } else {
            Ok(())
        }
    }

    fn check_request(&self, session: &Session) -> Result<(), RunError> {
        let changes = self
            .want
            .request()
            .map(|request| &request.metadata.session)
            .filter(|changes| !changes.is_empty());
        let merged =
            changes.map(|changes| metadata::merged(&session.metadata, changes, "metadata.session"));
        merged.transpose().map(drop).map_err(|why| Code::InvalidInput.because(why))
    }
}

/// Whoever should be driving `run` has gone. Parked and queued runs are never left.
pub(super) fn is_left(run: &Run, silence: Duration, is_alive: IsAlive) -> bool {
    match &run.state {
        RunState::Running { holder } => !is_alive(holder).unwrap_or(silence < TAKEOVER),
        RunState::Decided => silence >= TAKEOVER,
        RunState::Queued | RunState::Parked | RunState::Ended(_) => false,
    }
}

/// As a failure, so that a retry can still go on with it.
pub(super) fn close_left(run: &Run) -> Event {
    let left = Code::Interrupted.because("the run's host stopped before the run ended");
    Event::RunEnded { run: run.id.clone(), ending: (&left).into() }
}

pub(super) fn closed() -> RunError {
    Code::Closed.because("the session is closed; start a new one")
}

fn busy() -> RunError {
    Code::Busy.because("the session is busy with another run")
}

pub fn no_such_run() -> RunError {
    Code::NotFound.because("there is no such run")
}

pub fn no_such_session() -> RunError {
    Code::NotFound.because("there is no such session")
}
