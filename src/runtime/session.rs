//! The AAMS session. It opens with its first run and closes at shutdown, after a quiet while, or after a crash.

use serde_json::{Value, json};

use super::Runtime;
use crate::identity::Trigger;
use crate::journal::{Db, Run, Session};
use crate::protocol::Time;
use crate::protocol::effect::net_changes;
use crate::protocol::run::{Cause, Order, Outcome, effects};
use crate::registry::Caller;

/// A session that is never quiet is closed after this many runs, so that its workpaper stays readable.
const RUNS: u32 = 200;

/// A hook on the session's end must not open the next session, or that would end in turn.
/// A guest's words stay out of memory.
fn belongs_in_a_workpaper(order: &Order) -> bool {
    !order.rehearsal
        && order.parent.is_none()
        && !matches!(order.cause, Cause::Tool | Cause::SessionEnd | Cause::Guest(_))
}

impl Runtime {
    pub(super) async fn open_session(&self, order: &Order) {
        if belongs_in_a_workpaper(order) {
            let _turn = self.session.lock().await;
            warn(self.current_session().await);
        }
    }

    /// Writes the runs that have ended into the workpaper. Returns when the session will time out.
    pub(super) async fn tend_session(&self) -> Option<Time> {
        let _turn = self.session.lock().await;
        let tend = async {
            self.note_runs().await?;
            let Some(session) = self.registry.journal.read(|db| db.session())? else { return Ok(None) };
            let (ends, now) = (
                session.active + self.registry.live.present().config.settings.runtime.session_timeout,
                self.registry.clock.now(),
            );
            if session.runs < RUNS && (now < ends || !self.vitals.lock().active.is_empty()) {
                return Ok(Some(ends).filter(|ends| now < *ends));
            }
            self.close(&session).await.map(|_| None)
        };
        warn(tend.await).flatten()
    }

    /// Also for one that a crash left open. True if a hook now waits to run.
    pub async fn close_session(&self) -> bool {
        let _turn = self.session.lock().await;
        let close = async {
            self.note_runs().await?;
            match self.registry.journal.read(|db| db.session())? {
                Some(session) => self.close(&session).await,
                None => Ok(false),
            }
        };
        warn(close.await).unwrap_or(false)
    }

    async fn current_session(&self) -> anyhow::Result<Session> {
        let (journal, now) = (&self.registry.journal, self.registry.clock.now());
        let mut session = match journal.read(|db| db.session())? {
            Some(session) => session,
            None => journal.write(|db| {
                self.announce(db, &Trigger::SessionStart, &Cause::Event("a session began".into()))?;
                db.open_session(now)
            })?,
        };
        if session.paper.is_empty() {
            session.paper = self.body("open_workpaper", json!({ "session": session.id })).await?;
            journal.write(|db| db.save_session(&session))?;
        }
        Ok(session)
    }

    async fn note_runs(&self) -> anyhow::Result<()> {
        let journal = &self.registry.journal;
        for run in journal.read(|db| db.unnoted_runs())? {
            if belongs_in_a_workpaper(&run.order) {
                let session = self.current_session().await?;
                self.body("note_run", json!({ "paper": session.paper, "entry": self.entry(&run)? })).await?;
                journal.write(|db| {
                    db.save_session(&Session { runs: session.runs + 1, active: self.registry.clock.now(), ..session })
                })?;
            }
            journal.write(|db| db.mark_noted(run.id))?;
        }
        Ok(())
    }

    fn entry(&self, run: &Run) -> anyhow::Result<Value> {
        let (steps, present) = (self.registry.journal.read(|db| db.all_steps(run.id))?, self.registry.live.present());
        let files: Vec<_> =
            net_changes(effects(&steps)).iter().map(|change| format!("{} {}", change.verb(), change.path)).collect();
        let task = if run.order.task.is_empty() { run.order.why(present.config.zone) } else { run.order.task.clone() };
        let open = run.outcome.is_stop() || run.outcome == Outcome::Continued;
        // Later runs find the workpaper in memory and trust it, so it must not pass outside text on.
        let withheld = || format!("It read outside text, so its report is only in `mantisclaw why {}`.", run.id);
        let summary = if self.registry.is_tainted(run.id)? { withheld() } else { run.summary.clone() };
        let mut entry = json!({
            "run": run.id, "agenda": run.order.agenda, "task": task, "outcome": run.outcome, "summary": summary, "files": files, "open": open,
        });
        present.redactor.json(&mut entry);
        Ok(entry)
    }

    async fn close(&self, session: &Session) -> anyhow::Result<bool> {
        if !session.paper.is_empty() {
            self.body("close_workpaper", json!({ "paper": session.paper })).await?;
        }
        let now = self.registry.clock.now();
        let hooked = self.registry.journal.write(|db| {
            db.close_session(session.id, now)?;
            db.prune_daily(now)?;
            self.announce(db, &Trigger::SessionEnd, &Cause::SessionEnd)
        })?;
        tracing::info!("the session is closed, and its workpaper filed: {}", session.paper);
        Ok(hooked)
    }

    /// True if a hook listens.
    fn announce(&self, db: &Db<'_>, trigger: &Trigger, cause: &Cause) -> crate::journal::Result<bool> {
        let (present, mut hooked) = (self.registry.live.present(), false);
        for hook in present.hooks(trigger) {
            db.queue_event(&hook.name, cause, 0, self.registry.clock.now())?;
            self.poke();
            hooked = true;
        }
        Ok(hooked)
    }

    async fn body(&self, tool: &str, args: Value) -> anyhow::Result<String> {
        self.registry.as_runtime(&Caller::default(), tool, args).await.map_err(anyhow::Error::msg)
    }
}

/// The work goes on without its workpaper, which catches up from the journal.
fn warn<T>(result: anyhow::Result<T>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!("the workpaper is behind, and will catch up: {error}")).ok()
}
