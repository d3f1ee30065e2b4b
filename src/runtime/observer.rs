//! Judges a run from its journal, without a model.

use super::pace::plan_hash;
use crate::home::Settings;
use crate::journal::Round;
use crate::protocol::Time;
use crate::protocol::effect::Effect;
use crate::protocol::run::{Cause, Control, INHERITED, Order, Outcome, Step, StepState, effects};
use crate::protocol::text::preview;

/// How many times a long task goes on by itself before it asks.
const SEQUELS: u32 = 10;

const CUT_OFF: &str =
    "Your reply was cut off at the token limit, and none of it was run. Do the work in smaller steps.";
const EMPTY: &str = "Your reply was empty. Call a tool, or give your answer.";
const NO_ACTION: &str = "No tool call has changed or sent anything. Do the task with a tool now, or finish as blocked.";
const SEND: &str = "The owner has not got this. Send it with notify, or finish as quiet if it is not worth a message.";
const TERMS: &str = "You are not done yet: ";
const UNMET: &str = "The task is not done until this holds: ";

pub struct Facts<'a> {
    pub order: &'a Order,
    pub settings: &'a Settings,
    pub rounds: &'a [Round],
    pub steps: &'a [Step],
    /// None without `done_when`; else what of it does not hold, if anything.
    pub unmet: Option<Option<String>>,
    pub expects_message: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Go,
    /// Go on, and tell the model this.
    Nudge(String),
    /// Go on, after asking what went wrong.
    Reflect,
    /// Sum up and stop, for this reason.
    Spent(String),
    End(Ending),
}

#[derive(Debug, PartialEq)]
pub struct Ending {
    pub outcome: Outcome,
    pub summary: String,
    pub wake_at: Option<Time>,
    /// The summary is to be sent as a message.
    pub send: bool,
    pub verdict: Option<String>,
}

impl Ending {
    pub fn new(outcome: Outcome, summary: impl Into<String>) -> Self {
        Self { outcome, summary: summary.into(), wake_at: None, send: false, verdict: None }
    }
}

/// The model's own calls in one round, without the steps inside them.
pub fn round_steps(steps: &[Step], round: usize) -> Vec<&Step> {
    let lead = format!("{round}.");
    steps.iter().filter(|step| step.slot.strip_prefix(&lead).is_some_and(|call| !call.contains('.'))).collect()
}

pub fn claims_an_end(rounds: &[Round], steps: &[Step]) -> bool {
    let own = round_steps(steps, rounds.len() - 1);
    rounds.last().is_some_and(|round| round.reply.calls.is_empty())
        || own.iter().any(|step| matches!(step.control, Some(Control::Finish { .. })))
}

/// The end of a run whose one call was given.
pub fn judge_given(order: &Order, steps: &[Step], unmet: Option<String>) -> Ending {
    let Some(step) = steps.first() else { return Ending::new(Outcome::Failed, "no step ran") };
    if let Some(Control::Finish { outcome, summary, .. }) = step.control.as_ref().filter(|_| order.cause.is_runtimes())
    {
        return Ending::new(*outcome, summary);
    }
    let outcome = match unmet {
        _ if !step.ok() => Outcome::Failed,
        Some(unmet) => return Ending::new(Outcome::Blocked, format!("{UNMET}{unmet}")),
        None if order.cause.is_agenda_work() && order.job.is_empty() && !effects(steps).any(Effect::is_real) => {
            Outcome::Quiet
        }
        None => Outcome::Done,
    };
    let message = match &step.control {
        Some(Control::Finish { summary, .. }) if order.cause == Cause::Owner => Some(summary.as_str()),
        _ => step.args["text"].as_str().filter(|_| step.ok() && step.tool == "notify" && order.cause.is_agenda_work()),
    };
    Ending::new(outcome, message.unwrap_or(&step.result))
}

pub fn judge(facts: &Facts<'_>) -> Verdict {
    let most = facts.settings.runtime.max_rounds;
    match facts.last_round() {
        verdict @ Verdict::End(_) => verdict,
        _ if facts.rounds.len() >= most => Verdict::Spent(format!("it used up its {most} rounds")),
        verdict => verdict,
    }
}

impl Facts<'_> {
    fn last_round(&self) -> Verdict {
        let number = self.rounds.len() - 1;
        let (reply, steps) = (&self.rounds[number].reply, round_steps(self.steps, number));
        if reply.calls.is_empty() {
            return match reply.text.trim() {
                "" if reply.cut_off => self
                    .nudge(CUT_OFF, 2)
                    .unwrap_or_else(|| end(Outcome::Failed, "the model's replies were cut off at llm.max_tokens")),
                "" if self.order.cause.wants_answer() || !self.acted() => {
                    self.nudge(EMPTY, 1).unwrap_or_else(|| end(Outcome::Failed, "the model's replies were empty"))
                }
                text if reply.cut_off => {
                    self.claim(Outcome::Done, &format!("{text} […cut off at llm.max_tokens]"), true)
                }
                text => self.claim(Outcome::Done, text, true),
            };
        }
        let failure = steps.iter().find(|step| step.failed());
        let finish = steps.iter().find_map(|step| match &step.control {
            Some(Control::Finish { outcome, summary, wake_at }) => Some((*outcome, summary, *wake_at)),
            _ => None,
        });
        // A finish that was planned along with a step that then failed knows nothing of the failure.
        if let Some((outcome, summary, wake_at)) =
            finish.filter(|(outcome, ..)| failure.is_none() || *outcome == Outcome::Blocked)
        {
            let answer = if self.order.cause.wants_answer() && reply.text.trim().len() > summary.len() {
                reply.text.trim()
            } else {
                summary
            };
            return match self.claim(outcome, answer, false) {
                Verdict::End(ending) => Verdict::End(Ending { wake_at, ..ending }),
                verdict => verdict,
            };
        }
        let failing = (0..=number)
            .rev()
            .take_while(|&round| round_steps(self.steps, round).iter().any(|step| step.failed()))
            .count();
        match failure {
            Some(step) if failing > self.settings.runtime.max_retries || self.repeats() => {
                end(Outcome::Failed, format!("{} kept failing: {}", step.tool, step.result))
            }
            _ if self.repeats() => end(
                Outcome::Stuck,
                format!("it made the same plan {} times with the same results", self.settings.runtime.idle_skip_after),
            ),
            Some(step) if step.state == StepState::Failed => Verdict::Reflect,
            _ => Verdict::Go,
        }
    }

    /// The last plan has come `idle_skip_after` times with the same results, in a row or alternating with one other.
    fn repeats(&self) -> bool {
        let times = self.settings.runtime.idle_skip_after.max(2);
        let signature = |round| {
            let steps = round_steps(self.steps, round);
            (plan_hash(steps.iter().copied()), steps.iter().map(|step| &step.result).collect::<Vec<_>>())
        };
        let latest: Vec<_> = (0..self.rounds.len()).rev().take(2 * times - 1).map(signature).collect();
        [1, 2].into_iter().any(|period| {
            let span = (times - 1) * period + 1;
            latest.len() >= span && (period..span).all(|back| latest[back] == latest[back - period])
        })
    }

    fn acted(&self) -> bool {
        effects(self.steps).any(Effect::is_act) || self.order.carry.as_ref().is_some_and(|carry| carry.acted)
    }

    /// Says `words`, unless they have been said `times` already.
    fn nudge(&self, words: &str, times: usize) -> Option<Verdict> {
        let earlier = self.rounds[..self.rounds.len() - 1].iter().filter(|round| {
            round.note.as_deref().is_some_and(|note| note.split(':').next() == words.split(':').next())
        });
        (earlier.count() < times).then(|| Verdict::Nudge(words.into()))
    }

    /// An answer stands once it keeps the order's terms. A verdict is an argument of `finish`, never a word in the text.
    fn answer(&self, claimed: Outcome, summary: &str) -> Verdict {
        let (terms, last) = (&self.order.terms, round_steps(self.steps, self.rounds.len() - 1));
        let given = last.iter().filter(|step| step.tool == "finish").find_map(|step| step.args["verdict"].as_str());
        let is_given = |verdict: &&String| given.is_some_and(|it| it.trim().to_lowercase() == verdict.to_lowercase());
        let verdict = terms.verdicts.iter().find(is_given).cloned();
        // A call in this very round has a result that the model has not seen.
        let counts = |step: &Step| step.state != StepState::Denied && last.iter().all(|late| late.slot != step.slot);
        let used = self.steps.iter().any(|step| terms.must_use.contains(&step.tool) && counts(step));
        let lacking = match &verdict {
            _ if !used && !terms.must_use.is_empty() => format!("first call {}", terms.must_use.join(" or ")),
            None if !terms.verdicts.is_empty() => {
                format!("call finish with the verdict {}", terms.verdicts.join(" or "))
            }
            None if claimed == Outcome::Blocked => return end(claimed, summary),
            _ => return Verdict::End(Ending { verdict, ..Ending::new(Outcome::Done, summary) }),
        };
        if claimed == Outcome::Blocked {
            return end(claimed, summary);
        }
        self.nudge(&format!("{TERMS}{lacking}."), 2).unwrap_or_else(|| {
            end(Outcome::Failed, format!("the model would not {lacking}: {}", preview(summary, 300)))
        })
    }

    /// What the model says of its work is a claim. The journal decides.
    fn claim(&self, claimed: Outcome, summary: &str, in_text: bool) -> Verdict {
        let is_task = !self.order.job.is_empty();
        let mut own = self.steps.iter().filter(|step| !step.slot.starts_with(INHERITED));
        let last_call = own.rfind(|step| !matches!(step.control, Some(Control::Finish { .. })));
        match claimed {
            _ if !self.order.cause.is_agenda_work() => return self.answer(claimed, summary),
            Outcome::Blocked => return end(claimed, summary),
            Outcome::Continued => return Verdict::End(go_on(self.order, self.steps, summary.into())),
            _ => {}
        }
        let sent = effects(self.steps).any(|effect| matches!(effect, Effect::Sent { .. }));
        let send = in_text && self.expects_message && !sent && !summary.is_empty();
        if let Some(Some(unmet)) = self.unmet.as_ref().filter(|_| claimed == Outcome::Done || self.acted()) {
            let words = format!("{UNMET}{unmet}");
            return self
                .nudge(&words, 2)
                .unwrap_or_else(|| end(Outcome::Blocked, format!("done_when does not hold: {unmet}")));
        }
        if send {
            return self
                .nudge(SEND, 1)
                .unwrap_or_else(|| Verdict::End(Ending { send, ..Ending::new(Outcome::Done, summary) }));
        }
        let carried = self.order.carry.as_ref().is_some_and(|carry| carry.acted);
        match last_call {
            _ if carried || effects(self.steps).any(Effect::is_real) => end(Outcome::Done, summary),
            _ if is_task && (self.acted() || self.unmet == Some(None)) => end(Outcome::Done, summary),
            Some(step) if step.state == StepState::Denied => {
                end(Outcome::Blocked, format!("you denied {}. {summary}", step.tool))
            }
            _ if is_task && claimed == Outcome::Done => self.nudge(NO_ACTION, 1).unwrap_or_else(|| {
                end(Outcome::Blocked, format!("no step did anything, though the model said: {}", preview(summary, 300)))
            }),
            Some(step) if step.failed() && claimed == Outcome::Done => {
                end(Outcome::Failed, format!("{} failed: {}", step.tool, step.result))
            }
            _ => end(Outcome::Quiet, summary),
        }
    }
}

pub fn go_on(order: &Order, steps: &[Step], notes: String) -> Ending {
    let carry = order.carry.clone().unwrap_or_default();
    let looked = steps.iter().any(|step| step.ok() && step.control.is_none());
    if !effects(steps).any(Effect::is_real) && (!looked || carry.notes == notes) {
        return Ending::new(Outcome::Stuck, format!("it wanted to go on, but made no progress: {notes}"));
    }
    if carry.count >= SEQUELS {
        let name = &order.agenda;
        return Ending::new(
            Outcome::Blocked,
            format!("it went on {SEQUELS} times; `mantisclaw agenda run \"{name}\"` lets it go further. {notes}"),
        );
    }
    Ending::new(Outcome::Continued, notes)
}

fn end(outcome: Outcome, summary: impl Into<String>) -> Verdict {
    Verdict::End(Ending::new(outcome, summary))
}
