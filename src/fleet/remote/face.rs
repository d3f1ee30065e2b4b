//! A remote agent's face toward its hub: commands in, answers and events out.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::TimeDelta;
use futures_util::{FutureExt, StreamExt};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::line::{Reply, report_in, typed};
use super::notes::{BEAT, Call, Presence, Up};
use super::parts::LARGEST;
use super::uplink::Uplink;
use super::wire::{Mode, Wire};
use crate::protocol::RunId;
use crate::protocol::dispatcher::{Dispatcher, Events};
use crate::protocol::event::Event;
use crate::protocol::fleet::Vitals;
use crate::protocol::view::Failure;

/// Well past the time for which the hub and the broker may still bring an order.
const REMEMBERED: TimeDelta = TimeDelta::days(30);
const BATCH: usize = 100;
/// Between two tries, and between two reports of a card that keeps changing.
const PAUSE: Duration = Duration::from_millis(500);

impl Uplink {
    /// Returns once the order is under way, so that the next one finds it so.
    pub(super) fn obey(self: &Arc<Self>, call: Call) {
        if !self.working.lock().insert(call.id.clone()) {
            return;
        }
        let uplink = self.clone();
        let mut work = Box::pin(self.ending.clone().run_until_cancelled_owned(async move {
            let events = uplink.agent.listen(None);
            let reply = uplink.once(&call).await;
            uplink.working.lock().remove(&call.id);
            let open = report_in(&reply).filter(|report| report.outcome.is_open());
            uplink.answer(Mode::Kept, call.id.clone(), reply).await;
            if let Some(report) = open {
                uplink.follow(call, report.run, events).await;
            }
        }));
        if (&mut work).now_or_never().is_none() {
            tokio::spawn(work);
        }
    }

    /// Sends a task's result as soon as there is one, so that the broker has it even if the hub is down just then.
    async fn follow(&self, call: Call, run: RunId, events: Events) {
        let mark = format!("the end of {}", call.id);
        if !self.working.lock().insert(mark.clone()) {
            return;
        }
        let ended =
            events.any(|(_, event)| ready(matches!(*event, Event::RunFinished { run: ended, .. } if ended == run)));
        if ended.await {
            self.answer(Mode::Kept, call.id.clone(), self.perform(&call).await).await;
        }
        self.working.lock().remove(&mark);
    }

    pub(super) fn tell(self: &Arc<Self>, call: Call) {
        let uplink = self.clone();
        self.spawn(async move {
            let reply = uplink.perform(&call).await;
            uplink.answer(Mode::Live, call.id, reply).await;
        });
    }

    /// An order is recorded before it acts and again after, so one that comes again is only answered again.
    async fn once(&self, call: &Call) -> Reply {
        if call.keyed {
            return self.perform(call).await;
        }
        let (journal, now) = (self.agent.journal(), self.agent.now());
        match journal.write_ahead(|db| db.begin_order(&call.id, now, now - REMEMBERED))? {
            Some(Some(reply)) => reply,
            Some(None) => Err(Failure::new(format!(
                "{} was restarted in the middle of this command, and did not begin it again. Its runs show what was done",
                self.line.agent
            ))),
            None => {
                let reply = self.perform(call).await;
                _ = journal.write(|db| db.finish_order(&call.id, &reply));
                reply
            }
        }
    }

    async fn perform(&self, call: &Call) -> Reply {
        let answer = json!(self.agent.clone().carry_out(&call.actor, typed(call.command.clone())?).await?);
        if answer.to_string().len() > LARGEST - 1000 {
            return Err(Failure::new("the answer is over 40 MB, which is too much to send to the hub. Ask for less"));
        }
        Ok(answer)
    }

    async fn answer(&self, mode: Mode, id: String, reply: Reply) {
        // Without a connection, the next one's new session has the hub ask again.
        let Ok(wire) = self.tether.now() else { return };
        if self.line.send(&wire, mode, &Up::Answer { id, reply }).await.is_err() {
            sleep(PAUSE).await;
            self.begin_session();
        }
    }

    /// Says that it is there: at each beat, in each new session, and when its card changes.
    pub(super) async fn announce(&self, wire: &Wire) -> Result<()> {
        loop {
            let fault = |cause: Failure| Vitals { problem: Some(cause.error), ..Vitals::default() };
            let (session, provision) = (*self.session.borrow(), self.received.lock().version.clone());
            let vitals = self.agent.vitals().unwrap_or_else(fault);
            let presence = Presence { session, provision, vitals, host: crate::fleet::load() };
            self.line.send(wire, Mode::Live, &Up::Presence(presence.into())).await?;
            sleep(PAUSE).await;
            _ = timeout(BEAT - PAUSE, self.news.notified()).await;
        }
    }

    /// While it is cut off, the events wait in the agent's own ring.
    pub(super) async fn report(&self, events: Events) {
        let mut batches = events.ready_chunks(BATCH);
        while let Some(batch) = batches.next().await {
            let (ids, events): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let is_idle = |event: &Arc<Event>| matches!(&**event, Event::Tick { started, .. } if started.is_empty());
            // An idle tick is not worth a write to the broker's disk.
            let mode = if events.iter().all(is_idle) { Mode::Live } else { Mode::Kept };
            if !events.iter().all(|event| is_idle(event) || matches!(**event, Event::Token { .. })) {
                self.news.notify_one();
            }
            let note = Up::Events { first: ids[0], events };
            while self.line.send(&*self.tether.connected().await, mode, &note).await.is_err() {
                sleep(10 * PAUSE).await;
            }
        }
    }
}
