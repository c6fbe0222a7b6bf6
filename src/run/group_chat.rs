//! A team whose members speak one after another, each on a thread of its own in the one run.

use std::fmt::Write;

use super::agent_loop::{Stop, Worker};
use super::error::{Code, RunError};
use super::next::ending;
use crate::app::Team;
use crate::session::{Ending, Event, Part, Reply, Run, ThreadName};

const FINISH: &str = "FINISH";

impl Worker<'_> {
    pub async fn group_chat(&self, team: &Team) -> Result<Stop, RunError> {
        let mut is_limited = false;
        // A resumed run goes on with the speech that it was at.
        let mut round = self.claim.read(|_, run| run.speeches.len().saturating_sub(1)).await?;
        while !is_limited {
            let chosen = self
                .claim
                .read(|_, run| run.speeches.get(round).map(|speech| speech.agent.clone()))
                .await?;
            let speaker = match chosen {
                Some(speaker) => speaker,
                None => {
                    let Some((agent, part)) = self.choose_speaker(team, round).await? else {
                        break;
                    };
                    self.claim
                        .write(vec![Event::SpeakerChosen {
                            run: self.claim.run.clone(),
                            agent: agent.clone(),
                            part,
                        }])
                        .await?;
                    agent
                }
            };
            let cue = format!("It is your turn, {speaker}. Give your own contribution only.");
            let task = self.claim.read(|_, run| briefing(run, round, &cue)).await?;
            let member =
                self.colleague(self.member(&speaker)?, ThreadName::speech(round), Some(task));
            match member.drive().await? {
                Stop::Finished(ending) => is_limited = ending != Ending::Completed,
                parked => return Ok(parked),
            }
            round += 1;
        }
        let answer = |run: &Run| {
            let spoken = || run.said().filter(|(_, text)| !text.is_empty());
            let (agent, text) = spoken()
                .filter(|(agent, _)| may_answer(team, agent))
                .last()
                .or_else(|| spoken().last())
                .unwrap_or_default();
            let model =
                run.shown_steps().last().map(|(step, _)| step.model.clone()).unwrap_or_default();
            Reply {
                agent: Some(agent.to_owned()).filter(|slug| !slug.is_empty()),
                model,
                text: text.to_owned(),
                limited: is_limited,
                ..Reply::default()
            }
        };
        self.write_reply(self.claim.read(|_, run| answer(run)).await?).await?;
        Ok(Stop::Finished(ending(is_limited)))
    }

    /// `None` when the discussion is over.
    async fn choose_speaker(
        &self,
        team: &Team,
        round: usize,
    ) -> Result<Option<(String, Part)>, RunError> {
        let (members, rounds) = (&team.members, team.max_rounds());
        let in_turn = |round: usize| &members[round % members.len()];
        let look = |run: &Run| {
            let has_answer = run.speeches.iter().any(|speech| may_answer(team, &speech.agent));
            (
                has_answer,
                run.speeches
                    .last()
                    .is_some_and(|speech| speech.part == Part::Answer && team.moderated),
            )
        };
        let (has_answer, is_closed) = self.claim.read(|_, run| look(run)).await?;
        let speaker = match team.moderated {
            _ if round >= rounds || is_closed => None,
            true => self
                .ask_moderator(team, round)
                .await?
                .map(|pick| pick.unwrap_or_else(|| in_turn(round).clone())),
            false => Some(in_turn(round).clone()),
        };
        let Some(speaker) = speaker else {
            let closing = team.answer_from.as_ref().unwrap_or(&members[0]);
            return Ok((!has_answer).then(|| (closing.clone(), Part::Answer)));
        };
        let part = match round + 1..rounds {
            _ if !may_answer(team, &speaker) => Part::Aside,
            later if team.moderated && !later.is_empty() => Part::Candidate,
            later
                if later
                    .clone()
                    .take(members.len())
                    .any(|round| may_answer(team, in_turn(round))) =>
            {
                Part::Aside
            }
            _ => Part::Answer,
        };
        Ok(Some((speaker, part)))
    }

    /// `None` to finish; `Some(None)` if the moderator's word names nobody.
    async fn ask_moderator(
        &self,
        team: &Team,
        round: usize,
    ) -> Result<Option<Option<String>>, RunError> {
        let mut cue = "You moderate this team. Its members:\n".to_owned();
        for slug in &team.members {
            _ = writeln!(cue, "- {slug}: {}", self.member(slug)?.description);
        }
        _ = write!(
            cue,
            "Reply with one word: the member who should speak next, or {FINISH} if the request is answered."
        );
        let (thread, task) = (
            ThreadName::moderation(round),
            self.claim.read(|_, run| briefing(run, round, &cue)).await?,
        );
        self.colleague(self.agent, thread.clone(), Some(task)).drive().await?;
        let word = self
            .claim
            .read(|_, run| run.steps(&thread).last().map(|step| step.text.clone()))
            .await?;
        Ok(word.and_then(|word| read_pick(&word, &team.members)))
    }

    pub fn member(&self, slug: &str) -> Result<&crate::app::Agent, RunError> {
        let gone =
            || Code::Setup.because(format!("the team's member {slug} is no longer in the app"));
        self.runtime.app.agent(slug).map(|agent| &**agent).ok_or_else(gone)
    }
}

fn may_answer(team: &Team, speaker: &str) -> bool {
    team.answer_from.as_ref().is_none_or(|slug| slug == speaker)
}

/// The user's request, the speeches before `round`, and what is wanted now.
fn briefing(run: &Run, round: usize, cue: &str) -> String {
    let mut text = run.request.prompt.clone();
    if round > 0 {
        text += "\n\n---\nThe team's discussion of this so far:";
        run.said()
            .take(round)
            .for_each(|(agent, speech)| _ = write!(text, "\n\n[{agent}]\n{speech}"));
    }
    if round > 0 || run.speeches.is_empty() {
        _ = write!(text, "\n\n---\n{cue}");
    }
    text
}

/// Models rarely stop at one word. A reply counts if it makes one choice and no other.
fn read_pick(reply: &str, members: &[String]) -> Option<Option<String>> {
    let words: Vec<_> = reply
        .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
        .map(|word| word.replace('-', "_"))
        .collect();
    let is_said = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name));
    let named: Vec<_> = members.iter().filter(|slug| is_said(slug)).collect();
    match named[..] {
        _ if words.iter().find(|word| !word.is_empty()).is_some_and(|first| first == FINISH) => {
            None
        }
        [] if is_said(FINISH) => None,
        [only] => Some(Some(only.clone())),
        _ => Some(None),
    }
}

#[cfg(test)]
mod tests {
    use super::read_pick;

    #[test]
    fn a_moderators_reply_counts_if_it_makes_one_choice() {
        let pick = |reply| read_pick(reply, &["fact_checker".into(), "writer".into()]);
        assert_eq!(pick("**Writer**."), Some(Some("writer".into())));
        assert_eq!(pick("The fact-checker should finish this"), Some(Some("fact_checker".into())));
        assert_eq!(pick("finish"), None);
        assert_eq!(pick("FINISH: the writer has answered"), None);
        assert_eq!(pick("writer or fact_checker"), Some(None));
        assert_eq!(pick(""), Some(None));
    }
}
