//! Agendas as the owner sees them: state, what wakes each, what it will cost, and what is wrong.

use chrono::{DateTime, SecondsFormat, TimeDelta};

use super::dispatch::{Answer, find_agenda};
use super::{Access, Agent};
use crate::identity::{Agenda, Schedule, Trigger};
use crate::journal::Spent;
use crate::protocol::view::{AgendaView, Failure, Health, Response, State, Status};
use crate::protocol::{Problem, Time};
use crate::registry::Present;
use crate::runtime::{Sight, Survey, works_tasks};

/// How far back a forecast looks, and how far ahead it counts clock times.
pub(super) const WEEK: TimeDelta = TimeDelta::days(7);

/// The schedule's times after `from`. `first` is when an interval is next due.
fn times(schedule: &Schedule, from: Time, first: Time) -> impl Iterator<Item = Time> {
    let start = match schedule {
        Schedule::Cron(cron) => cron.next_after(from),
        Schedule::Every(_) => Some(first.max(from)),
        Schedule::At(time) => Some(*time).filter(|time| *time > from),
    };
    std::iter::successors(start, move |last| match schedule {
        Schedule::Cron(cron) => cron.next_after(*last),
        Schedule::Every(every) => last.checked_add_signed(TimeDelta::from_std(*every).ok()?),
        Schedule::At(_) => None,
    })
}

/// What can wake a resting agenda, beside an edit to it.
fn wakers(sight: &Sight) -> Vec<String> {
    let agenda = &sight.agenda;
    let at = sight.next.map(|next| format!("the clock, on {}", next.with_timezone(&agenda.zone).format("%a %F %T %Z")));
    let watches = agenda.on.is_none() && !works_tasks(agenda) && agenda.has_work();
    let inputs = sight.inputs.iter().filter(|_| agenda.schedule.is_none());
    let paths: Vec<_> = agenda.watch.iter().chain(inputs).filter(|_| watches).map(String::as_str).collect();
    let more =
        paths.len().checked_sub(5).filter(|more| *more > 0).map(|more| format!(" or {more} more")).unwrap_or_default();
    let what =
        agenda.matching.as_ref().map_or("a change to".into(), |pattern| format!("a new line matching {pattern} in"));
    let change = (!paths.is_empty()).then(|| format!("{what} {}{more}", paths[..paths.len().min(5)].join(", ")));
    let event = agenda.on.as_ref().filter(|_| agenda.has_work()).map(|trigger| format!("the event {trigger}"));
    [at, event, change].into_iter().flatten().collect()
}

pub(super) fn wakes(sight: &Sight) -> String {
    let stop =
        sight.record.jobs.values().filter_map(|job| job.attempt.as_ref()).find(|attempt| attempt.outcome.is_stop());
    match (sight.state, &sight.run, wakers(sight).join(", or ")) {
        (State::Held, ..) => "nothing until it is mended; `mantisclaw check` says how".into(),
        (State::Paused, ..) => "nothing while it is paused".into(),
        (_, Some(run), _) => {
            run.wait.as_ref().map_or(format!("run {} is under way", run.id), |wait| format!("run {}: {wait}", run.id))
        }
        (State::Due, ..) => "the next tick".into(),
        (.., wakers) if sight.deferred.is_some() => {
            format!("{wakers} (waiting: {})", sight.deferred.unwrap_or_default())
        }
        (State::Idle, _, wakers) => format!("{wakers} ({} runs in a row changed nothing)", sight.record.pace.repeats),
        (State::Blocked, _, wakers) => {
            let wakers = if wakers.is_empty() { "a change to it or to what it read".into() } else { wakers };
            stop.map_or(wakers.clone(), |stop| format!("{wakers} (run {} ended {})", stop.run, stop.outcome))
        }
        (.., wakers) if !wakers.is_empty() => wakers,
        _ if works_tasks(&sight.agenda) => "a new task".into(),
        _ => "nothing but an edit to it".into(),
    }
}

/// Tokens a day: for a clock, its times by what a run has cost; else what it spent in the last week.
pub(super) fn forecast(sight: &Sight, history: Option<&(u64, u64, Time)>, now: Time) -> Option<u64> {
    let agenda = &sight.agenda;
    if agenda.message.is_some() || !agenda.has_work() || matches!(sight.state, State::Paused | State::Held) {
        return Some(0);
    }
    let &(runs, tokens, first) = history?;
    let days = |span: TimeDelta| span.as_seconds_f64() / 86_400.0;
    let so_far = tokens as f64 / days(now - first).max(1.0);
    let Some(schedule) = &agenda.schedule else { return Some(so_far.round() as u64) };
    const SAMPLE: usize = 2100;
    let coming: Vec<_> =
        times(schedule, now, sight.next.unwrap_or(now)).take_while(|time| *time < now + WEEK).take(SAMPLE).collect();
    let span = coming.last().filter(|_| coming.len() == SAMPLE).map_or(WEEK, |last| *last - now);
    let open =
        coming.iter().filter(|&&time| agenda.hours.as_ref().is_none_or(|hours| hours.next_open(time) == time)).count();
    let by_clock = tokens as f64 / runs as f64 * open as f64 / days(span);
    Some(if agenda.watch.is_empty() { by_clock } else { by_clock.max(so_far) }.round() as u64)
}

/// Why the agenda, as written, can never run.
fn never(present: &Present, sight: &Sight, now: Time) -> Option<(&'static str, String)> {
    let agenda = &sight.agenda;
    let idle = |name: &str| present.identity.agenda(name).is_some_and(|other| !other.has_work());
    let ran = sight.record.cursor.as_ref().is_some_and(|cursor| !cursor.missed && Some(cursor.claimed) == at(agenda));
    let (key, why) = match (&agenda.on, at(agenda)) {
        _ if agenda.held || agenda.paused => return None,
        _ if !agenda.has_work() && (agenda.schedule.is_some() || agenda.on.is_some() || !agenda.watch.is_empty()) => {
            ("", "it has no text, open task, skill or message. Say what it should do".into())
        }
        (Some(Trigger::After(other)), _) if idle(other) => ("on", format!("\"{other}\" has nothing to run")),
        (_, Some(time)) if time + agenda.catch_up < now && !ran && agenda.watch.is_empty() => {
            ("at", "its time has passed. Give it a new one".into())
        }
        _ if (agenda.each || agenda.matching.is_some())
            && sight.state == State::Resting
            && wakers(sight).is_empty()
            && !works_tasks(agenda) =>
        {
            (if agenda.each { "each" } else { "match" }, "it watches nothing. Add `watch`".into())
        }
        _ => return None,
    };
    Some((key, why))
}

fn at(agenda: &Agenda) -> Option<Time> {
    if let Some(Schedule::At(time)) = agenda.schedule { Some(time) } else { None }
}

impl Agent {
    async fn survey(&self) -> Result<Survey, Failure> {
        let runtime = self.runtime.clone();
        Ok(tokio::task::spawn_blocking(move || runtime.report()).await.map_err(Failure::new)??)
    }

    pub(super) async fn status(&self, with_forecast: bool) -> Result<Status, Failure> {
        let (survey, registry) = (self.survey().await?, self.registry());
        let (now, today) = (registry.clock.now(), registry.today(&self.present()));
        let history = with_forecast.then(|| registry.journal.read(|db| db.history_since(now - WEEK))).transpose()?;
        let view = |sight: &Sight| AgendaView {
            name: sight.agenda.name.clone(),
            state: sight.state,
            wakes: wakes(sight),
            next: sight.next,
            tokens_per_day: history
                .as_ref()
                .and_then(|all| forecast(sight, all.get(&sight.record.id).filter(|_| sight.record.id != 0), now)),
        };
        let spent: Spent = registry.journal.read(|db| db.spent_since(today))?.into_values().sum();
        let priced = self.present().config.settings.llm.price.is_some();
        Ok(Status {
            running: matches!(self.access, Access::Daemon(_)),
            health: survey.health.unwrap_or(Health::Healthy),
            tick: self.runtime.ticks(),
            tokens_today: spent.tokens,
            cost_today: spent.cost().or((priced && spent.tokens == 0).then_some(0.0)),
            agendas: survey.agendas.iter().map(view).collect(),
            problems: survey.problems,
        })
    }

    pub(super) fn next_times(&self, name: &str, from: Option<&str>, count: usize) -> Answer {
        let (present, now) = (self.present(), self.registry().clock.now());
        let agenda = find_agenda(&present, Some(name))?;
        let parse = |text: &str| {
            DateTime::parse_from_rfc3339(text)
                .map_err(|_| format!("\"{text}\" is not a time such as 2027-03-01T09:00:00+01:00"))
        };
        let from = from.map(parse).transpose().map_err(Failure::wrong_call)?.map_or(now, |from| from.to_utc());
        let Some(schedule) = &agenda.schedule else {
            return if agenda.held {
                Err(Failure::new(format!("\"{name}\" is on hold; `mantisclaw check` says why")))
            } else {
                Ok(Response::Times(Vec::new()))
            };
        };
        let record =
            self.registry().journal.read(|db| db.records())?.into_iter().find(|record| record.name == agenda.name);
        let first = match (schedule, record.and_then(|record| record.cursor)) {
            (Schedule::Every(every), Some(cursor)) => cursor.claimed + *every,
            _ => from,
        };
        let local = |time: Time| time.with_timezone(&agenda.zone).to_rfc3339_opts(SecondsFormat::Secs, false);
        Ok(Response::Times(times(schedule, from, first).take(count).map(local).collect()))
    }

    pub(super) async fn check(&self, try_model: bool) -> Answer {
        if let Some(problem) = self.journal_problem().await {
            return Ok(Response::Checked { problems: vec![problem], notes: Vec::new() });
        }
        // Whoever checks has finished typing.
        let present = self.registry().live.refresh(false).0;
        let (Survey { agendas, mut problems, .. }, mut notes) = (self.survey().await?, Vec::new());
        for sight in &agendas {
            let (agenda, name) = (&sight.agenda, &sight.agenda.name);
            if let Some((key, why)) = never(&present, sight, self.registry().clock.now()) {
                problems.push(Problem::new(
                    agenda.file,
                    agenda.line_of(key),
                    format!("nothing will ever wake \"{name}\": {why}."),
                ));
            } else if sight.state == State::Resting
                && agenda.has_work()
                && !works_tasks(agenda)
                && wakers(sight).is_empty()
            {
                let note = format!(
                    "\"{name}\" has run, and nothing will ever wake it again. To repeat it, add `cron`, `every` or `watch`."
                );
                notes.push(Problem::new(agenda.file, agenda.line, note));
            }
        }
        problems.extend(self.skill_problems(&present)?);
        problems.extend(self.workflow_problems(&present)?);
        problems.extend(crate::body::Body::new(self.registry().live.home()).problems());
        problems.extend(self.stored_persona().err());
        if try_model {
            let (faults, findings) = self.check_models(&present).await;
            problems.extend(faults);
            notes.extend(findings);
        }
        Ok(Response::Checked { problems, notes })
    }
}
