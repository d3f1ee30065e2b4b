//! What is due? A pure function of the agenda, its record, the wall clock and what a look at its files finds.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::json;

use super::{clock, pace};
use crate::identity::{Agenda, Schedule, Task};
use crate::journal::{Attempt, Queued, Record, Result};
use crate::protocol::chat::ToolCall;
use crate::protocol::run::{Cause, Order};
use crate::protocol::view::State;
use crate::protocol::{RunId, Time};
use crate::registry::trace::{CHANGES_PER_RUN, Changed, News};

/// For how long a task that comes back without its mark is taken for a stale editor buffer.
pub const STALE_BUFFER: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Glance {
    /// Whatever differs now.
    Now,
    /// What differs and has been still for `settle`.
    Settled,
    /// The next of a backlog.
    NextFew,
}

pub struct Gate<'a> {
    pub agenda: &'a Agenda,
    /// Changed to what it must be if the decision is carried out.
    pub record: &'a mut Record,
    pub now: Time,
    pub paused: bool,
    pub event: Option<&'a Queued>,
    /// A hash of everything but files that bears on a job.
    pub conditions: &'a dyn Fn(Option<&Task>) -> String,
    pub look: &'a mut dyn FnMut(Option<&Task>, Glance) -> Result<News>,
    pub decision: Decision,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub state: State,
    pub order: Option<Order>,
    /// The event that the order answers.
    pub event: Option<i64>,
    /// Tasks that are done, and whose boxes are not ticked.
    pub boxes: Vec<(String, RunId)>,
    /// The first and last of the times that are too late to run.
    pub missed: Option<(Time, Time)>,
    /// When to look again, if nothing else happens.
    pub next: Option<Time>,
    pub settling: Option<Duration>,
    /// Why something that is due has to wait.
    pub deferred: Option<&'static str>,
}

/// Its boxes are worked off one by one, not as a checklist that comes round again.
pub fn works_tasks(agenda: &Agenda) -> bool {
    !agenda.tasks.is_empty() && !agenda.recurs() && agenda.skill.is_none() && agenda.message.is_none()
}

impl<'a> Gate<'a> {
    pub fn decide(mut self) -> Result<Decision> {
        let agenda = self.agenda;
        if agenda.held || self.paused {
            if self.paused && matches!(agenda.schedule, Some(Schedule::Cron(_))) {
                // The owner means to skip the times of a pause, so they are not missed.
                self.record.cursor = None;
            }
            return Ok(Decision { state: if agenda.held { State::Held } else { State::Paused }, ..self.decision });
        }
        if !agenda.has_work() {
            return Ok(self.decision);
        }
        let open = self.open_tasks();
        self.decision.missed = clock::catch_up(agenda, &mut self.record.cursor, self.now);
        let opens = agenda.hours.as_ref().map(|hours| hours.next_open(self.now)).filter(|opens| *opens > self.now);
        let closed = opens.map(|opens| (opens, self.record.clone()));
        match (self.due(&open)?, closed) {
            (Some(_), Some((opens, unchanged))) => {
                *self.record = unchanged;
                self.decision.event = None;
                self.defer(State::Waiting, opens, "its hours");
            }
            (Some(order), None) => (self.decision.state, self.decision.order) = (State::Due, Some(order)),
            (None, _) => self.rest(&open),
        }
        Ok(self.decision)
    }

    /// The order for `agenda run`. None if all its tasks are done.
    pub fn by_hand(mut self) -> Result<Option<Order>> {
        let task = match self.open_tasks().first() {
            None if works_tasks(self.agenda) => return Ok(None),
            first => first.copied(),
        };
        self.start(task, Cause::Manual).map(Some)
    }

    fn open_tasks(&mut self) -> Vec<&'a Task> {
        let tasks = if works_tasks(self.agenda) { &self.agenda.tasks[..] } else { &[] };
        let marks: BTreeSet<_> = tasks.iter().filter_map(|task| task.mark).collect();
        let mut open = Vec::new();
        for task in tasks {
            let finished = self.record.jobs.get(&task.key).and_then(|job| job.finished);
            // Where its mark is in the file, the box was ticked, and the owner has opened it again.
            let unticked = finished
                .filter(|done| !marks.contains(&done.run) && done.ticked.is_none_or(|at| self.now - at < STALE_BUFFER));
            match (task.done, unticked) {
                (true, _) if finished.is_none() => _ = self.record.jobs.remove(&task.key),
                (true, _) => {}
                (false, Some(done)) => self.decision.boxes.push((task.key.clone(), done.run)),
                (false, None) => open.push(task),
            }
        }
        open
    }

    fn due(&mut self, open: &[&'a Task]) -> Result<Option<Order>> {
        let (agenda, now) = (self.agenda, self.now);
        let with_tasks = works_tasks(agenda);
        let jobs = open.iter().map(|task| Some(*task)).chain((!with_tasks).then_some(None));
        for task in jobs {
            let Some(job) = self.record.jobs.get_mut(key(task)) else { continue };
            if let Some(sequel) =
                job.sequel.take().filter(|sequel| task.is_some() || sequel.text_hash == agenda.order_hash)
            {
                return Ok(Some(Order { agenda: agenda.name.clone(), agenda_id: self.record.id, ..*sequel }));
            }
            if job.wake_at.take_if(|time| *time <= now).is_some() {
                return self.start(task, Cause::WakeAt).map(Some);
            }
        }
        if agenda.on.is_some() {
            let Some(event) = self.event else { return Ok(None) };
            self.decision.event = Some(event.id);
            return Ok(Some(Order { hop: event.hop, ..self.start(None, event.cause.clone())? }));
        }
        let times = clock::claim(agenda, &mut self.record.cursor, now);
        match times {
            _ if with_tasks && clock::is_shut(agenda, self.record.cursor.as_ref()) => Ok(None),
            _ if with_tasks => self.next_task(open),
            Some((first, last)) => self.start(None, Cause::Clock { first, last }).map(Some),
            None if agenda.schedule.is_some() && agenda.watch.is_empty() => Ok(None),
            None => self.standing(),
        }
    }

    /// In file order. Those that were open when one stopped wait behind it; one added since is a new order.
    fn next_task(&mut self, open: &[&'a Task]) -> Result<Option<Order>> {
        let mut behind = BTreeSet::new();
        for &task in open {
            if behind.contains(&task.key) {
                continue;
            }
            let Some(attempt) = self.attempt(Some(task)) else { return self.start(Some(task), Cause::Task).map(Some) };
            let news = self.news(Some(task), Glance::Settled)?;
            let fresh = unseen(&news, Some(&attempt));
            if !fresh.is_empty() && self.may_wake(true) {
                return Ok(Some(Order { hop: hop(&fresh), ..self.order(Some(task), Cause::Task, &news.changed) }));
            }
            behind.extend(attempt.behind);
        }
        Ok(None)
    }

    fn standing(&mut self) -> Result<Option<Order>> {
        let (agenda, attempt) = (self.agenda, self.attempt(None));
        let job = self.record.jobs.get("");
        let retry = attempt.is_none() && job.is_some_and(|job| job.attempt.is_some());
        let cause = match job.and_then(|job| job.succeeded.as_ref()) {
            _ if agenda.schedule.is_some() || agenda.each || agenda.matching.is_some() => Cause::Change,
            None => Cause::First,
            Some(text) if *text != agenda.order_hash => Cause::Edited,
            Some(_) => Cause::Change,
        };
        let wakers = |news: &News| {
            let mut fresh = unseen(news, attempt.as_ref());
            fresh.retain(|change| change.watched || agenda.schedule.is_none());
            fresh
        };
        let backlog = self.record.pace.backlog;
        let mut news = self.news(None, if backlog { Glance::NextFew } else { Glance::Settled })?;
        if backlog && wakers(&news).is_empty() {
            news = self.news(None, Glance::Settled)?;
        }
        let fresh = wakers(&news);
        if agenda.each && agenda.schedule.is_none() && news == News::default() {
            // The items that failed were taken away.
            self.record.jobs.entry(String::new()).and_modify(|job| job.attempt = None);
        }
        if cause != Cause::Change && attempt.is_none() {
            let settled = news.settling.is_none() || !news.changed.is_empty();
            return Ok(settled.then(|| self.order(None, cause, &news.changed)));
        }
        if fresh.is_empty() || !(backlog || retry || self.may_wake(agenda.matching.is_some())) {
            return Ok(None);
        }
        // With `each`, an item that failed must not hold up the others.
        Ok(Some(Order {
            hop: hop(&fresh),
            ..self.order(None, cause, if agenda.each { &fresh } else { &news.changed })
        }))
    }

    /// The job's last attempt, unless its soul or the settings have changed since.
    fn attempt(&self, task: Option<&Task>) -> Option<Attempt> {
        let attempt = self.record.jobs.get(key(task))?.attempt.as_ref()?;
        (attempt.conditions == (self.conditions)(task)).then(|| attempt.clone())
    }

    fn news(&mut self, task: Option<&Task>, glance: Glance) -> Result<News> {
        let news = (self.look)(task, glance)?;
        self.decision.settling = self.decision.settling.into_iter().chain(news.settling).min();
        Ok(news)
    }

    fn may_wake(&mut self, even_if_idle: bool) -> bool {
        let refusal = pace::wake(&mut self.record.pace, self.now, even_if_idle).err();
        refusal.map(|(state, until, why)| self.defer(state, until, why)).is_none()
    }

    fn defer(&mut self, state: State, until: Time, why: &'static str) {
        (self.decision.state, self.decision.next, self.decision.deferred) = (state, Some(until), Some(why));
    }

    fn start(&mut self, task: Option<&Task>, cause: Cause) -> Result<Order> {
        let news = (self.look)(task, Glance::Now)?;
        Ok(self.order(task, cause, &news.changed))
    }

    fn order(&mut self, task: Option<&Task>, cause: Cause, changed: &[Changed]) -> Order {
        let agenda = self.agenda;
        clock::count_from(agenda, &mut self.record.cursor, self.now);
        if let Some(job) = self.record.jobs.get_mut(key(task)) {
            (job.finished, job.sequel) = (None, None);
        }
        let call = |name: &str, args| ToolCall { name: name.into(), args, ..ToolCall::default() };
        let skill =
            agenda.skill.as_ref().map(|skill| call("run_skill", json!({ "name": skill.name, "input": skill.input })));
        let workflow =
            agenda.workflow.as_ref().map(|it| call("run_workflow", json!({ "name": it.name, "set": it.input })));
        let plan =
            skill.or(workflow).or_else(|| agenda.message.as_ref().map(|text| call("notify", json!({ "text": text }))));
        let checklist = agenda.tasks.iter().filter(|task| !task.done).map(|task| format!("\n- {}", task.text));
        let limit = if agenda.each && task.is_none() { 1 } else { CHANGES_PER_RUN };
        Order {
            agenda: agenda.name.clone(),
            agenda_id: self.record.id,
            job: key(task).into(),
            cause,
            task: task.map_or_else(
                || checklist.fold(agenda.instruction.clone(), |text, item| text + &item).trim().into(),
                |task| task.text.clone(),
            ),
            plan,
            changed: changed.iter().take(limit).map(|change| change.path.clone()).collect(),
            backlog: changed.len() > limit,
            text_hash: agenda.order_hash.clone(),
            conditions: (self.conditions)(task),
            ..Order::default()
        }
    }

    /// Nothing starts: says in which state that leaves the agenda, and when its next time is.
    fn rest(&mut self, open: &[&Task]) {
        let keys = open.iter().map(|task| task.key.as_str()).chain((!works_tasks(self.agenda)).then_some(""));
        let jobs: Vec<_> = keys.filter_map(|key| self.record.jobs.get(key)).collect();
        let times =
            jobs.iter().filter_map(|job| job.wake_at).chain(clock::next(self.agenda, self.record.cursor.as_ref()));
        self.decision.next = times.chain(self.decision.next).min();
        self.decision.state = match self.decision.state {
            _ if jobs.iter().any(|job| job.attempt.as_ref().is_some_and(|attempt| attempt.outcome.is_stop())) => {
                State::Blocked
            }
            State::Resting if self.record.pace.idle_until.is_some() => State::Idle,
            State::Resting if self.decision.settling.is_some() => State::Due,
            state => state,
        };
    }
}

fn key(task: Option<&Task>) -> &str {
    task.map_or("", |task| &task.key)
}

fn unseen(news: &News, attempt: Option<&Attempt>) -> Vec<Changed> {
    let seen = |change: &Changed| {
        attempt.and_then(|attempt| attempt.seen.get(&change.path)).is_some_and(|seen| seen.hash == change.now.hash)
    };
    news.changed.iter().filter(|change| !seen(change)).cloned().collect()
}

/// One change from outside is reason enough to run.
fn hop(changes: &[Changed]) -> u32 {
    changes.iter().map(|change| change.hop).min().unwrap_or(0)
}
