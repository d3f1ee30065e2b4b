//! What agents may ask of each other, and the history of what they did ask.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::Hub;
use super::relay::{Progress, Relay};
use crate::protocol::RunId;
use crate::protocol::dispatcher::Actor;
use crate::protocol::fleet::{Permission, Rights};
use crate::protocol::run::Outcome;
use crate::protocol::team::{Assignment, Peers, Report};
use crate::protocol::text::preview;
use crate::protocol::view::Failure;

/// How much of a task the history keeps, in characters.
const GLIMPSE: usize = 300;

/// One agent's line to the others. It cannot speak under another name.
struct Line {
    hub: Weak<Hub>,
    from: String,
}

impl Hub {
    pub fn peers(self: &Arc<Self>, from: &str) -> Arc<dyn Peers> {
        Arc::new(Line { hub: Arc::downgrade(self), from: from.into() })
    }

    pub(super) fn allow(self: &Arc<Self>, from: &str, to: &str, may: Rights) -> Result<String, Failure> {
        let (from, to) = (self.proper_name(from)?, self.proper_name(to)?);
        if from == to {
            return Err(Failure::wrong_call("name two agents; one needs no permission to delegate to itself"));
        }
        let permission = Permission { from, to, delegate: may != Rights::Query, query: may != Rights::Delegate };
        self.agent.journal().write(|db| db.permit(&permission))?;
        self.changed();
        Ok(format!("Toward {}, {} may now {}.", permission.to, permission.from, permission.words()))
    }

    pub(super) fn forbid(self: &Arc<Self>, from: &str, to: &str) -> Result<String, Failure> {
        let [from, to] = [from, to].map(|name| name.trim_start_matches('@'));
        if !self.agent.journal().write(|db| db.forbid(from, to))? {
            return Err(Failure::wrong_call("there is no such permission; `mantisclaw fleet permissions` shows them"));
        }
        self.changed();
        Ok(format!("{from} may no longer ask anything of {to}."))
    }
}

impl Line {
    fn hub(&self) -> Result<Arc<Hub>, String> {
        self.hub.upgrade().ok_or_else(|| "the hub is closed".into())
    }

    fn permission(&self, agent: &str) -> Result<Permission, String> {
        let hub = self.hub()?;
        let (from, to) = (self.from.clone(), hub.proper_name(agent).map_err(|failure| failure.error)?);
        let all = hub.agent.journal().read(|db| db.permissions(Some(&from))).map_err(|error| error.to_string())?;
        let given = all.into_iter().find(|permission| permission.to.eq_ignore_ascii_case(&to));
        Ok(given.unwrap_or(Permission { from, to, delegate: false, query: false }))
    }

    /// The right was withdrawn since the run was checked. Work that it began meanwhile does not go on unseen.
    fn revoked(&self, agent: &str, assignment: &Assignment) {
        self.note_refusal(agent, &assignment.task);
        self.cancel(agent, &assignment.key);
    }

    fn key(&self, own: &str) -> String {
        format!("{}: {own}", self.from)
    }
}

fn require(Permission { from, to, delegate, query }: &Permission) -> Result<(), String> {
    let refusal = || format!("{from} may not delegate to {to}; `mantisclaw fleet allow {from} {to}` lets it");
    (*delegate || *query).then_some(()).ok_or_else(refusal)
}

/// Relays it, and keeps the history up to date.
async fn carry(
    hub: &Arc<Hub>,
    agent: &str,
    assignment: &Assignment,
    is_taken: bool,
    cancel: &CancellationToken,
) -> Result<Report, String> {
    let record = |outcome, run: Option<RunId>| {
        _ = hub.agent.journal().write(|db| db.note_delegation(&assignment.key, outcome, run, hub.agent.now()));
        hub.changed();
    };
    let mut last = None;
    let note = |progress: Progress<'_>| {
        if last.replace(progress.outcome()) != Some(progress.outcome()) {
            record(progress.outcome(), if let Progress::Open(report) = progress { Some(report.run) } else { None });
        }
    };
    // The asker's limits travel in the assignment.
    let actor = &Actor { name: assignment.from.clone(), ..Actor::owner() };
    let ended = hub.relay(Relay { agent, actor, assignment, cancel, is_taken }, note).await;
    if hub.closing.is_cancelled() {
        // The asker's run is about to be interrupted, and asks again when it resumes.
        std::future::pending::<()>().await;
    }
    match &ended {
        Ok(Some(report)) => record(report.outcome, Some(report.run)),
        Ok(None) => record(Outcome::Cancelled, None),
        Err(_) => record(Outcome::Failed, None),
    }
    ended.map_err(|failure| failure.error)?.ok_or_else(|| "it was cancelled".into())
}

#[async_trait]
impl Peers for Line {
    fn names(&self) -> Vec<String> {
        let all =
            self.hub.upgrade().and_then(|hub| hub.agent.journal().read(|db| db.permissions(Some(&self.from))).ok());
        all.into_iter().flatten().map(|permission| permission.to).collect()
    }

    fn check(&self, agent: &str) -> Result<(), String> {
        require(&self.permission(agent)?)
    }

    fn note_refusal(&self, agent: &str, task: &str) {
        if let (Ok(hub), Ok(permission)) = (self.hub(), self.permission(agent)) {
            _ = hub
                .agent
                .journal()
                .write(|db| db.refuse_delegation(&permission, &preview(task, GLIMPSE), hub.agent.now()));
            hub.changed();
        }
    }

    async fn assign(&self, agent: &str, assignment: Assignment) -> Result<Report, String> {
        let (hub, permission) = (self.hub()?, self.permission(agent)?);
        require(&permission).inspect_err(|_| self.revoked(agent, &assignment))?;
        let level = if permission.delegate { assignment.level } else { Some(1) };
        let assignment = Assignment { key: self.key(&assignment.key), from: self.from.clone(), level, ..assignment };
        let task = preview(&assignment.task, GLIMPSE);
        let run =
            hub.agent.journal().write(|db| db.begin_delegation(&assignment.key, &permission, &task, hub.agent.now()));
        let is_taken = run.map_err(|error| error.to_string())?.is_some();
        let report = carry(&hub, &permission.to, &assignment, is_taken, &CancellationToken::new()).await?;
        // Looked up again, since a withdrawn right takes effect at once.
        if self.permission(agent).is_ok_and(|permission| permission.query) {
            return Ok(report);
        }
        let answer =
            format!("It ended {}. {} may not read what {} answered.", report.outcome, self.from, permission.to);
        Ok(Report { answer, verdict: None, ..report })
    }

    fn cancel(&self, agent: &str, key: &str) {
        let Ok(hub) = self.hub() else { return };
        let Ok(agent) = hub.proper_name(agent) else { return };
        let assignment = Assignment { key: self.key(key), from: self.from.clone(), ..Assignment::default() };
        let cancel = CancellationToken::new();
        cancel.cancel();
        let closing = hub.closing.clone();
        tokio::spawn(
            closing.run_until_cancelled_owned(async move { carry(&hub, &agent, &assignment, true, &cancel).await }),
        );
    }
}
