//! When to look. The timer, a file event, a clock time and the end of a run are all only reasons to.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::alarm::Alarm;
use super::tick::{Pass, Survey};
use super::{Host, Runtime};
use crate::protocol::RunId;

/// How soon a tick that failed is tried again, at the latest.
const RETRY: Duration = Duration::from_secs(15);
/// How long the hooks on `session_end` may hold up a shutdown. What is left resumes at the next start.
const FAREWELL: Duration = Duration::from_secs(5);
/// After this long without work or a file event, each tick gives its memory back.
const LULL: Duration = Duration::from_secs(3);
/// A tick that takes longer makes room for another agent's.
const TURN: Duration = Duration::from_millis(200);
/// How many events a guest keeps while it is at rest.
const RESTING_EVENTS: usize = 32;

impl Runtime {
    /// Ticks until `shut_down`. A guest is in another agent's process.
    pub async fn heartbeat(self: &Arc<Self>, host: &Host, is_guest: bool) {
        super::slack::prepare();
        let (files, mut alarm) = (Arc::new(Notify::new()), Alarm::default());
        self.desk.lock().lookout.listen(&host.watchers, {
            let files = files.clone();
            move || files.notify_one()
        });
        let (mut was_busy, mut lull, mut shrunk) = (true, Instant::now() + LULL, None);
        loop {
            let Some(turn) = self.stop.run_until_cancelled(host.ticking.acquire()).await else { return };
            let (began, mut tick) = (Instant::now(), std::pin::pin!(self.tick(Pass::Heartbeat)));
            let quick = timeout(TURN, &mut tick).await;
            drop(turn);
            let survey = match quick {
                Ok(survey) => survey,
                Err(_) => tick.await,
            };
            let (ended, now) = (Instant::now(), self.registry.clock.now());
            let mut wait = self.registry.live.last().config.settings.runtime.heartbeat_interval;
            match &survey {
                Ok(survey) => {
                    let until_next = survey.next.map(|next| (next - now).to_std().unwrap_or_default());
                    wait =
                        until_next.into_iter().chain(survey.again.map(|again| again - ended)).fold(wait, Duration::min);
                    self.note_tick(survey);
                    was_busy = self.log_tick(survey, was_busy);
                    if let Some(next) = survey.clock_time
                        && let Err(error) = alarm.set(host, next, now, &self.poke).await
                    {
                        tracing::warn!("after a sleep, clock times wait for the heartbeat: {error}");
                    }
                }
                Err(_) => wait = wait.min(RETRY),
            }
            if !was_busy && ended >= lull && !is_guest {
                super::slack::release();
            } else if !was_busy && ended >= lull {
                self.registry.events.shrink(RESTING_EVENTS);
                if shrunk.replace(lull) != Some(lull) {
                    _ = self.registry.journal.read(|db| db.shrink());
                }
            }
            // A storm of file events gets a quarter of one core at most.
            let rested = ended + ((ended - began) * 3).max(Duration::from_millis(2));
            tokio::select! {
                biased;
                () = self.stop.cancelled() => return,
                () = self.poke.notified() => lull = Instant::now() + LULL,
                () = sleep_until(lull), if ended < lull => {}
                () = sleep_until(ended + wait) => {}
                () = async { files.notified().await; sleep_until(rested).await } => lull = Instant::now() + LULL,
            }
        }
    }

    /// Says once that all is at rest, and then nothing. Returns whether there is work in hand.
    fn log_tick(&self, survey: &Survey, was_busy: bool) -> bool {
        let busy = survey.open > 0 || !survey.started.is_empty() || survey.again.is_some() && was_busy;
        if was_busy && !busy {
            tracing::info!(
                "tick {}: at rest, watching {} files; no model calls until something changes",
                self.ticks(),
                survey.watched
            );
        } else {
            tracing::debug!("tick {}: {} runs open", self.ticks(), survey.open);
        }
        busy
    }

    /// On a thread of its own, since it reads the disk. A panic fails this one tick.
    async fn tick(self: &Arc<Self>, pass: Pass) -> Result<Survey, String> {
        let (runtime, span) = (self.clone(), tracing::Span::current());
        let result = match tokio::task::spawn_blocking(move || span.in_scope(|| runtime.survey(pass))).await {
            Ok(survey) => survey.map_err(|error| error.to_string()),
            Err(panic) => Err(format!("the tick broke down: {panic}")),
        };
        let fault = result.as_ref().err().cloned();
        let earlier = std::mem::replace(&mut self.vitals.lock().tick_fault, fault.clone());
        match (fault, earlier) {
            (Some(fault), earlier) if Some(&fault) != earlier.as_ref() => {
                tracing::error!("{fault}. Nothing acts until that is mended")
            }
            (None, Some(_)) => tracing::info!("ticks work again"),
            _ => {}
        }
        let Ok(mut survey) = result else { return result };
        let now = if let Pass::WorkOff(now) = pass { now } else { self.registry.clock.now() };
        let (polls, next_poll) = self.start_polls(std::mem::take(&mut survey.sources), now);
        survey.clock_time = survey.next;
        survey.next = survey.next.into_iter().chain(next_poll).chain(self.tend_session().await).min();
        survey.polls = polls;
        let mut vitals = self.vitals.lock();
        vitals.ticks += 1;
        vitals.last_tick = (pass == Pass::Heartbeat).then(Instant::now).or(vitals.last_tick);
        Ok(survey)
    }

    /// Works off what is due now, without settling, until all of it has ended or waits. Returns the runs it touched.
    pub async fn work_off(self: &Arc<Self>) -> Result<Vec<RunId>, String> {
        // The time stands still, or a clock that rings faster than its runs take would never let this end.
        let pass = Pass::WorkOff(self.registry.clock.now());
        self.retry_now();
        self.drain(pass).await
    }

    async fn drain(self: &Arc<Self>, pass: Pass) -> Result<Vec<RunId>, String> {
        let mut touched = Vec::new();
        loop {
            self.until(|active| active.is_empty()).await;
            let survey = self.tick(pass).await?;
            let polled = !futures_util::future::join_all(survey.polls).await.is_empty();
            if !polled && survey.started.is_empty() && self.vitals.lock().active.is_empty() {
                touched.sort_unstable();
                touched.dedup();
                return Ok(touched);
            }
            touched.extend(survey.started);
        }
    }

    /// Stops the heartbeat, leaves unfinished runs to resume at the next start, and closes the session.
    pub async fn shut_down(self: &Arc<Self>) {
        self.stop.cancel();
        self.interrupt_all().await;
        if self.close_session().await {
            _ = timeout(FAREWELL, self.drain(Pass::Farewell)).await;
            self.interrupt_all().await;
        }
        self.vitals.lock().parked.clear();
        self.registry.kept.clear();
        self.keep_free_ticks();
        self.registry.events.close();
    }
}
