//! An agent among others: what a hub needs of its own agent, and what it asks of each member.

use std::sync::{Arc, Weak};

use super::dispatch::Answer;
use super::{Access, Agent, Setup};
use crate::home::Home;
use crate::journal::{Journal, Spent};
use crate::memory::Memory;
use crate::protocol::dispatcher::Actor;
use crate::protocol::event::Event;
use crate::protocol::fleet::{Fleet, Vitals};
use crate::protocol::run::{Cause, Order, Outcome, Terms, Wait};
use crate::protocol::shared::SharedMemory;
use crate::protocol::team::{Assignment, Peers, Report};
use crate::protocol::view::{Failure, Response};
use crate::protocol::{RunId, Time, aams};
use crate::registry::DEEPEST;

impl Agent {
    pub fn set_fleet(&self, fleet: Weak<dyn Fleet>) {
        *self.fleet.lock() = Some(fleet);
    }

    pub fn set_peers(&self, peers: Arc<dyn Peers>) {
        *self.registry().team.peers.write() = Some(peers);
    }

    pub fn fleet(&self) -> Result<Arc<dyn Fleet>, Failure> {
        let fleet = self.fleet.lock().as_ref().and_then(Weak::upgrade);
        fleet
            .ok_or_else(|| Failure::wrong_call("this agent is not a hub. Give the command to its hub, without --agent"))
    }

    /// Opens another home in this process. The two share what need not be there twice.
    pub async fn open_member(&self, home: Home, access: Access) -> anyhow::Result<Arc<Self>> {
        let registry = self.registry();
        let name = home.hub().map_or("", |(_, name)| name);
        let setup = Setup {
            logs: registry.live.logs().map(|logs| logs.of_member(name, home.body_path(aams::LOGS))),
            home,
            env: self.commons.env.clone(),
            flags: serde_json::Value::Null,
            clock: registry.clock.clone(),
            tools: registry.tools.clone(),
            program: registry.program.clone(),
        };
        let member = Self::open_among(setup, access, Some(self.commons.clone())).await?;
        // Setting up a journal fills its cache, and the next member can use that memory.
        member.journal().read(|db| db.shrink())?;
        Ok(member)
    }

    pub fn set_shared(&self, shared: Option<Arc<dyn SharedMemory>>) {
        *self.registry().shared.lock() = shared;
    }

    /// A search over another home's workspace, at this agent's expense.
    pub fn memory_of(&self, home: Home) -> Arc<Memory> {
        self.registry().memory.beside(home)
    }

    pub fn home(&self) -> &Home {
        self.registry().live.home()
    }

    pub fn journal(&self) -> &Journal {
        &self.registry().journal
    }

    pub fn now(&self) -> Time {
        self.registry().clock.now()
    }

    pub fn publish(&self, event: Event) {
        self.registry().events.publish(event);
    }

    pub fn acts(&self) -> bool {
        !matches!(self.access, Access::Read)
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self.access, Access::Daemon(_))
    }

    /// Without looking at any watched file, or asking the model's server.
    pub fn vitals(&self) -> Result<Vitals, Failure> {
        let present = self.present();
        let (spent, requests, open) = self.journal().read(|db| {
            let spent: Spent = db.spent_since(self.registry().today(&present))?.into_values().sum();
            Ok((spent, db.pending_approvals(self.now())?.len(), db.open_runs()?))
        })?;
        let (llm, mut problems) =
            (&present.config.settings.llm, present.config.problems.iter().chain(&present.latest.problems));
        let outage = open.iter().filter_map(|run| run.wait.as_ref()).find(|wait| matches!(wait, Wait::Model(_)));
        Ok(Vitals {
            health: self.is_daemon().then(|| self.health()),
            problem: problems.next().map(ToString::to_string).or(outage.map(Wait::to_string)),
            model: llm.model.clone().unwrap_or_else(|| llm.backend.to_string()),
            tokens_today: spent.tokens,
            cost_today: spent.cost().or((llm.price.is_some() && spent.tokens == 0).then_some(0.0)),
            agendas: present.latest.agendas.len(),
            busy: open.iter().filter(|run| run.outcome == Outcome::Running && self.is_daemon()).count(),
            requests,
        })
    }

    /// Starts the run unless its key has one, and answers at once with how that stands.
    pub(super) fn assign(&self, actor: &Actor, assignment: Assignment) -> Answer {
        let Assignment { key, from, task, background, level, tokens, operator, tainted, rehearsal, depth, verdicts } =
            assignment;
        if key.is_empty() || task.trim().is_empty() || depth > DEEPEST {
            return Err(Failure::wrong_call(format!("an assignment needs a key and a task, {DEEPEST} deep at most")));
        }
        let present = self.present();
        let own = &present.config.settings;
        let order = Order {
            agenda: self.usable(None)?.name.clone(),
            cause: if depth == 0 { Cause::Owner } else { Cause::Assigned { from } },
            ticket: Some(Assignment::ticket(&key)),
            task,
            level: level.filter(|level| *level <= own.security.permission_level),
            tokens: tokens.filter(|tokens| *tokens < own.budget.tokens_per_run),
            operator: operator.or(Order::by(actor).operator),
            tainted: tainted || background.is_some(),
            background,
            rehearsal,
            depth,
            terms: Terms { verdicts, ..Terms::default() },
            ..Order::default()
        };
        // What another agent hands over is background work, and a person waits for the rest.
        let started = if depth == 0 { self.runtime.launch(order, false) } else { self.runtime.detach(order) };
        self.standing(started.map_err(Failure::new)?)
    }

    pub(super) async fn withdraw(&self, key: &str) -> Answer {
        let Some(run) = self.journal().read(|db| db.run_with_ticket(&Assignment::ticket(key)))?.map(|run| run.id)
        else {
            return Ok(Response::Done { message: "Nothing was assigned under that key.".into() });
        };
        self.runtime.cancel(run).await?;
        self.standing(run)
    }

    fn standing(&self, run: RunId) -> Answer {
        let why = self.why(run)?;
        let receipt = why.receipt;
        Ok(Response::Assigned(Box::new(Report {
            run,
            outcome: why.run.outcome,
            answer: why.run.summary,
            verdict: self.find_run(run)?.verdict,
            tokens: receipt.tokens,
            cost: receipt.cost,
            tainted: self.journal().read(|db| db.is_tainted(run))?,
            acted: [receipt.changed, receipt.sent, receipt.scheduled, receipt.reached]
                .iter()
                .any(|list| !list.is_empty()),
        })))
    }
}
