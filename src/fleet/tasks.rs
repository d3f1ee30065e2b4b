//! Tasks by @mention: each agent's part in parallel, and then a summary. The journal holds where each one stands.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::relay::{Progress, Relay};
use super::{Hub, Member, mentions};
use crate::journal::{self, OpenTask};
use crate::protocol::command::{Command, ToolCommand};
use crate::protocol::dispatcher::{Actor, Dispatcher};
use crate::protocol::fleet::{ALL, HUB, Life, Part, Task};
use crate::protocol::run::Outcome;
use crate::protocol::team::Assignment;
use crate::protocol::text::{head, shorten};
use crate::protocol::view::{Failure, Response};

/// How many agents work on one task at a time. One that waits makes room for the next.
const AT_ONCE: usize = 64;
const LONGEST_TASK: usize = 1_000_000;
/// In tokens: all the answers, as the summary gets them; and one answer, in a list of tasks.
const ANSWERS: usize = 16_000;
const GLIMPSE: usize = 500;
/// How many agents the hub is told of when it answers.
const ROSTER: usize = 40;
/// How long `cancel` waits for the agents to confirm.
const PATIENCE: Duration = Duration::from_secs(10);

/// A task that this process follows.
pub struct Job {
    task: OpenTask,
    cancel: CancellationToken,
    turns: Semaphore,
    /// What the knowledge base has on the task. Every agent gets the same.
    background: OnceCell<Option<String>>,
    standing: watch::Sender<Standing>,
}

#[derive(Default)]
struct Standing {
    /// The parts that have neither ended nor come to wait.
    working: usize,
    has_waited: bool,
    is_over: bool,
}

impl Job {
    async fn until(&self, holds: impl FnMut(&Standing) -> bool) {
        _ = self.standing.subscribe().wait_for(holds).await;
    }
}

impl Hub {
    /// Answers when every part has ended or waits.
    pub(super) async fn dispatch(self: &Arc<Self>, actor: &Actor, text: &str, detach: bool) -> Result<Task, Failure> {
        if text.len() > LONGEST_TASK {
            return Err(Failure::wrong_call("a task may have 1 MB at most. Put the rest in a file"));
        }
        let text = self.agent.present().redactor.text(text.trim()).into_owned();
        let mentions::Addressed { names, task } = mentions::parse(&text);
        let agents = self.pick(&names)?;
        if task.is_empty() {
            return Err(Failure::wrong_call(
                "there is no task. Write it after the names, as in \"@ann Tidy the notes\"",
            ));
        }
        let prompt = if agents == [HUB] { format!("{task}{}", self.roster().await) } else { task.into() };
        let task = self.agent.journal().write(|db| db.begin_task(&text, &prompt, actor, &agents, self.agent.now()))?;
        let job = self.follow(task)?;
        if !detach {
            let settled = job.until(|standing| standing.is_over || standing.working == 0 && standing.has_waited);
            self.closing.run_until_cancelled(settled).await;
        }
        self.task(job.task.id)
    }

    fn pick(self: &Arc<Self>, names: &[&str]) -> Result<Vec<String>, Failure> {
        let (mut agents, mut seen) = (Vec::new(), HashSet::new());
        for name in names.iter().filter(|name| seen.insert(name.to_lowercase())) {
            if name.eq_ignore_ascii_case(ALL) {
                let members = self.members().into_iter().filter(|member| member.life() != Life::Stopped);
                agents.extend(members.map(|member| member.name().to_owned()));
            } else {
                let advice = |failure: Failure| format!("{failure} (an @ inside `backticks` mentions no one)");
                agents.push(self.proper_name(name).map_err(advice).map_err(Failure::wrong_call)?);
            }
        }
        seen.clear();
        agents.retain(|agent| seen.insert(agent.clone()));
        match (agents.is_empty(), names.is_empty()) {
            (true, true) => Ok(vec![HUB.into()]),
            (true, false) => Err(Failure::new("no agent is running; `mantisclaw fleet spawn NAME` makes one")),
            (false, _) => Ok(agents),
        }
    }

    /// So that the hub can answer questions about its agents.
    async fn roster(self: &Arc<Self>) -> String {
        let members = self.members();
        let count = members.len();
        let mut lines = String::new();
        for card in super::overview::cards(members.into_iter().take(ROSTER).collect(), None).await {
            let (name, state, vitals) = (card.name, card.state, card.vitals);
            let health = vitals.health.map(|health| format!(", {health}")).unwrap_or_default();
            lines += &format!("\n- {name}: {state}{health}, {}, {} tokens today", vitals.model, vitals.tokens_today);
        }
        let among = if count > ROSTER { ", among them" } else { "" };
        if count == 0 { lines } else { format!("\n\nFor reference, you are the hub of {count} agents{among}:{lines}") }
    }

    pub(super) fn resume_tasks(self: &Arc<Self>) -> Result<(), Failure> {
        self.agent.journal().read(|db| db.open_tasks())?.into_iter().try_for_each(|task| self.follow(task).map(drop))
    }

    /// Unless this process follows it already.
    fn follow(self: &Arc<Self>, task: OpenTask) -> Result<Arc<Job>, Failure> {
        let mut jobs = self.jobs.lock();
        if let Some(job) = jobs.get(&task.id) {
            return Ok(job.clone());
        }
        let mut parts = self.task(task.id)?.results;
        parts.retain(|part| part.outcome.is_open());
        let standing = watch::Sender::new(Standing { working: parts.len(), ..Standing::default() });
        let job = Arc::new(Job {
            task,
            cancel: CancellationToken::new(),
            turns: Semaphore::new(AT_ONCE),
            background: OnceCell::new(),
            standing,
        });
        if job.task.is_cancelled {
            job.cancel.cancel();
        }
        jobs.insert(job.task.id, job.clone());
        let (hub, own) = (self.clone(), job.clone());
        let work = async move {
            let start =
                |part| tokio::spawn(hub.closing.clone().run_until_cancelled_owned(hub.clone().work(own.clone(), part)));
            join_all(parts.into_iter().map(start)).await;
            if let Err(error) = hub.conclude(&own).await {
                tracing::warn!("task {} of the fleet goes on at the next start: {error}", own.task.id);
            }
            hub.jobs.lock().remove(&own.task.id);
            own.standing.send_modify(|standing| standing.is_over = true);
            hub.changed();
        };
        tokio::spawn(self.closing.clone().run_until_cancelled_owned(work));
        self.changed();
        Ok(job)
    }

    async fn work(self: Arc<Self>, job: Arc<Job>, mut part: Part) {
        let mut turn = job.turns.acquire().await.ok();
        let (agent, is_taken) = (part.agent.clone(), part.run.is_some());
        let mut saved = None;
        let mut save = |part: &Part| {
            if saved.replace(part.clone()).as_ref() == Some(part) {
                return;
            }
            // One that is not saved stays open in the journal, and its agent is asked again at the next start.
            _ = self.agent.journal().write(|db| db.save_part(job.task.id, part));
            if part.outcome != Outcome::Running && turn.take().is_some() {
                job.standing.send_modify(|standing| {
                    standing.working -= 1;
                    standing.has_waited |= part.outcome.is_open();
                });
            }
            self.changed();
        };
        let background = job.background.get_or_init(|| self.shared.recall(&job.task.prompt)).await.clone();
        let assignment =
            Assignment { key: job.task.key(), task: job.task.prompt.clone(), background, ..Assignment::default() };
        let relay =
            Relay { agent: &agent, actor: &job.task.by, assignment: &assignment, cancel: &job.cancel, is_taken };
        let note = |progress: Progress<'_>| {
            part.outcome = progress.outcome();
            (part.run, part.reply) = match progress {
                Progress::Open(report) => (Some(report.run), report.answer.clone()),
                Progress::Away(why) => (part.run, why),
            };
            save(&part);
        };
        let ended = self.relay(relay, note).await;
        // What the hub tells its owner is not for the other agents.
        if let Ok(Some(report)) = &ended
            && report.outcome == Outcome::Done
            && agent != HUB
        {
            self.shared.note(&agent, &format!("task {}", job.task.id), &job.task.prompt, &report.answer);
        }
        save(&match ended {
            Ok(Some(report)) => Part {
                agent,
                outcome: report.outcome,
                reply: report.answer,
                run: Some(report.run),
                tokens: report.tokens,
            },
            Ok(None) => Part { outcome: Outcome::Cancelled, reply: "cancelled before it began".into(), ..part },
            Err(_) if self.closing.is_cancelled() => return,
            Err(failure) => Part { outcome: Outcome::Failed, reply: failure.error, ..part },
        });
    }

    async fn conclude(&self, job: &Job) -> Result<(), Failure> {
        let task = self.task(job.task.id)?;
        let count = |wanted: fn(Outcome) -> bool| task.results.iter().filter(|part| wanted(part.outcome)).count();
        if count(Outcome::is_open) > 0 {
            return Err(Failure::new("an answer could not be stored"));
        }
        let (answered, all) = (count(Outcome::is_success), task.results.len());
        let tally = format!("{answered} of {all} agents answered.");
        let summary = match &task.results[..] {
            [only] => only.reply.clone(),
            _ if answered == 0 || job.cancel.is_cancelled() => tally,
            _ => job.cancel.run_until_cancelled(self.sum_up(&task)).await.flatten().unwrap_or(tally),
        };
        let outcome = match answered == all {
            true => Outcome::Done,
            false if job.cancel.is_cancelled() => Outcome::Cancelled,
            false => Outcome::Failed,
        };
        Ok(self.agent.journal().write(|db| db.end_task(task.id, outcome, &summary, self.agent.now()))?)
    }

    /// One model call without tools, so that no answer can give the hub orders.
    async fn sum_up(&self, task: &Task) -> Option<String> {
        let room = (ANSWERS / task.results.len()).max(8);
        let answer =
            |part: &Part| format!("{} ({}): {}", part.agent, part.outcome, shorten(&part.reply, room, |_| "…".into()));
        let text = task.results.iter().map(answer).collect::<Vec<_>>().join("\n\n");
        let question = format!(
            "These agents were each given the task \"{}\". Sum up their answers as one, and say where they differ or failed.",
            head(&task.text, GLIMPSE)
        );
        let args = json!({ "text": text, "question": question });
        let call = Command::Tool(ToolCommand::Call { name: "analyze".into(), args, agenda: None });
        match self.agent.clone().carry_out(&task.by, call).await {
            Ok(Response::Answered(why)) if why.run.outcome.is_success() => {
                Some(why.run.summary).filter(|it| !it.is_empty())
            }
            _ => None,
        }
    }

    pub(super) fn task(&self, id: i64) -> Result<Task, Failure> {
        let found = self.agent.journal().read(|db| db.tasks(1, Some(id.saturating_add(1))))?.pop();
        let unknown = || Failure::wrong_call(format!("there is no task {id}; `mantisclaw fleet tasks` shows them"));
        found.filter(|task| task.id == id).ok_or_else(unknown)
    }

    pub(super) fn tasks(&self, limit: u32, before: Option<i64>) -> journal::Result<Vec<Task>> {
        let mut tasks = self.agent.journal().read(|db| db.tasks(limit, before))?;
        for part in tasks.iter_mut().flat_map(|task| &mut task.results) {
            part.reply = shorten(&part.reply, GLIMPSE, |_| "…".into()).into();
        }
        Ok(tasks)
    }

    pub(super) async fn cancel(self: &Arc<Self>, id: i64) -> Result<String, Failure> {
        let outcome = self.task(id)?.outcome;
        let Some(task) = self.agent.journal().write(|db| db.cancel_task(id))? else {
            return Err(Failure::new(format!("task {id} is over already: it ended {outcome}")));
        };
        let job = self.follow(task)?;
        job.cancel.cancel();
        Ok(match tokio::time::timeout(PATIENCE, job.until(|standing| standing.is_over)).await {
            Ok(()) => format!("Task {id} ended {}.", self.task(id)?.outcome),
            Err(_) => format!("Task {id} is cancelled. An agent that is away learns of that when it is back."),
        })
    }

    /// Ends the agent's parts in all open tasks, so that none comes back to life with its home.
    pub(super) async fn withdraw_from(&self, member: Arc<dyn Member>) {
        for task in self.agent.journal().read(|db| db.open_tasks()).unwrap_or_default() {
            _ = member.clone().carry_out(&Actor::owner(), Command::Withdraw { key: task.key() }).await;
        }
    }
}
