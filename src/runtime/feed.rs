//! The latest ticks, with idle stretches folded, and the count of those that cost nothing.

use std::collections::{BTreeMap, VecDeque};

use chrono::NaiveDate;

use super::Runtime;
use super::tick::Survey;
use crate::journal::{Result, Run};
use crate::protocol::event::Event;
use crate::protocol::run::Wait;
use crate::protocol::{RunId, Time};

const ROWS: usize = 8;

/// One tick that started runs, or `count` in a row that started none.
#[derive(Clone, Debug, PartialEq)]
pub struct Beat {
    /// The last tick's number and time.
    pub tick: u64,
    pub at: Time,
    pub count: u64,
    pub runs: Vec<RunId>,
}

#[derive(Default)]
pub(super) struct Feed {
    beats: VecDeque<Beat>,
    /// Not yet in the journal: an idle tick writes nothing.
    free: BTreeMap<NaiveDate, u64>,
}

impl Runtime {
    pub(super) fn note_tick(&self, survey: &Survey) {
        let (at, zone) = (self.registry.clock.now(), self.registry.live.last().config.zone);
        let (tick, mut feed) = (self.ticks(), self.feed.lock());
        let idle = survey.started.is_empty();
        let earlier = feed.beats.pop_front_if(|last| idle && last.runs.is_empty()).map_or(0, |last| last.count);
        feed.beats.push_front(Beat { tick, at, count: earlier + 1, runs: survey.started.clone() });
        feed.beats.truncate(ROWS);
        if idle {
            *feed.free.entry(at.with_timezone(&zone).date_naive()).or_default() += 1;
        }
        drop(feed);
        if !idle {
            self.keep_free_ticks();
        }
        let (started, open, health) = (survey.started.clone(), survey.open, self.health());
        self.registry.events.publish(Event::Tick { tick, at, started, open, health });
    }

    pub(super) fn keep_free_ticks(&self) {
        let free = &mut self.feed.lock().free;
        if !free.is_empty() && self.registry.journal.write(|db| db.add_free_ticks(free)).is_ok() {
            free.clear();
        }
    }

    /// Newest first.
    pub fn beats(&self) -> Vec<Beat> {
        self.feed.lock().beats.iter().cloned().collect()
    }

    pub fn free_ticks(&self) -> Result<BTreeMap<NaiveDate, u64>> {
        let feed = self.feed.lock();
        let mut all = self.registry.journal.read(|db| db.free_ticks())?;
        feed.free.iter().for_each(|(day, ticks)| *all.entry(*day).or_default() += ticks);
        Ok(all)
    }

    pub(super) fn announce_start(&self, run: &Run) {
        let (order, zone) = (&run.order, self.registry.live.present().config.zone);
        let (agenda, cause, conversation) = (order.agenda.clone(), order.why(zone), order.conversation);
        self.registry.events.publish(Event::RunStarted { run: run.id, agenda, cause, conversation });
    }

    /// Tells the listeners that the run has ended, or what it waits for.
    pub(super) fn announce_run(&self, id: RunId) -> Result<()> {
        let (journal, events) = (&self.registry.journal, &self.registry.events);
        let Some(run) = journal.read(|db| db.find_run(id))? else { return Ok(()) };
        if let Some(Wait::Owner { .. }) = run.wait {
            let pending = journal.read(|db| db.pending_approvals(self.registry.clock.now()))?.into_iter();
            pending.filter(|asked| asked.run == id).for_each(|asked| events.publish(Event::Approval(asked.into())));
        }
        if let Some(wait) = &run.wait {
            events.publish(Event::RunWaiting { run: id, reason: wait.to_string() });
        } else if !run.outcome.is_open() {
            let (agenda, conversation) = (run.order.agenda, run.order.conversation);
            events.publish(Event::RunFinished {
                run: id,
                agenda,
                outcome: run.outcome,
                summary: run.summary,
                tokens: run.tokens,
                conversation,
            });
        }
        Ok(())
    }
}
