//! Runs, with their rounds and steps.

use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::{Db, Json, Millis, Result, count, json, time};
use crate::protocol::chat::Reply;
use crate::protocol::run::{Brief, Cause, Order, Outcome, Step, Wait};
use crate::protocol::{AgendaId, RunId, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub order: Order,
    pub outcome: Outcome,
    pub summary: String,
    pub wait: Option<Wait>,
    pub tokens: u64,
    pub started: Time,
    pub ended: Option<Time>,
    pub verdict: Option<String>,
}

impl Run {
    /// Unlike its number, this does not come again in a journal that was started afresh.
    pub fn key(&self) -> String {
        format!("{}-{}", self.started.timestamp_millis(), self.id)
    }
}

/// One reply of the model, and what the runtime had to say to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Round {
    pub reply: Reply,
    pub note: Option<String>,
}

macro_rules! runs_where {
    ($rest:literal) => {
        concat!(
            r#"SELECT id, agenda_id, agenda, "order", outcome, summary, wait, tokens, started, ended, verdict FROM runs WHERE "#,
            $rest
        )
    };
}

pub(super) use runs_where;

pub(super) fn run(row: &Row<'_>) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get(0)?,
        order: Order { agenda_id: row.get(1)?, agenda: row.get(2)?, ..json(row, 3)? },
        outcome: row.get::<_, String>(4)?.parse().map_err(FromSqlError::other)?,
        summary: row.get(5)?,
        wait: row.get::<_, Option<Json<Wait>>>(6)?.map(|wait| wait.0),
        tokens: count(row, 7)?,
        started: time(row, 8)?,
        ended: row.get::<_, Option<Millis>>(9)?.map(|ended| ended.0),
        verdict: row.get(10)?,
    })
}

impl Db<'_> {
    pub fn start_run(&self, order: Order, now: Time) -> Result<Run> {
        let sql = r#"INSERT INTO runs (agenda_id, agenda, rehearsal, outcome, started, "order", parent, root, ticket, workflow, noted)
                     VALUES (?1, ?2, ?3, 'running', ?4, ?5, ?6, ?7, ?8, ?9, ?6 IS NOT NULL)"#;
        let Order { agenda_id, agenda, rehearsal, ticket, .. } = &order;
        let (parent, root) = order.parent.map(|parent| (parent.run, parent.root)).unzip();
        let workflow = if let Cause::Workflow(launch) = &order.cause { Some(&launch.name) } else { None };
        let values = params![agenda_id, agenda, rehearsal, Millis(now), Json(&order), parent, root, ticket, workflow];
        let id = self.insert(sql, values)?;
        if order.tainted || order.operator.is_some() || matches!(order.cause, Cause::Webhook { .. }) {
            self.taint_run(id)?;
        }
        order.conversation.map(|conversation| self.add_turn(conversation, id, &order, now)).transpose()?;
        order.message.map(|message| self.claim_message(message, id)).transpose()?;
        let (outcome, summary) = (Outcome::Running, String::new());
        Ok(Run { id, order, outcome, summary, wait: None, tokens: 0, started: now, ended: None, verdict: None })
    }

    pub fn park_run(&self, id: RunId, wait: &Wait) -> Result<()> {
        let sql = "UPDATE runs SET outcome = 'waiting', wait = ?, summary = ? WHERE id = ?";
        self.run(sql, params![Json(wait), wait.to_string(), id]).map(drop)
    }

    pub fn resume_run(&self, id: RunId) -> Result<()> {
        self.run("UPDATE runs SET outcome = 'running', wait = NULL, summary = '' WHERE id = ?", [id]).map(drop)
    }

    pub fn end_run(&self, id: RunId, outcome: Outcome, summary: &str, now: Time) -> Result<()> {
        self.answer_turn(id, outcome, summary)?;
        let sql = "UPDATE runs SET outcome = ?, summary = ?, wait = NULL, ended = ? WHERE id = ?";
        self.run(sql, params![outcome.to_string(), summary, Millis(now), id]).map(drop)
    }

    pub fn forget_run(&self, id: RunId) -> Result<()> {
        self.run("DELETE FROM runs WHERE id = ?", [id]).map(drop)
    }

    pub fn find_run(&self, id: RunId) -> Result<Option<Run>> {
        self.first(runs_where!("id = ?"), [id], run)
    }

    /// Without children, which resume with their parents.
    pub fn open_runs(&self) -> Result<Vec<Run>> {
        self.all(runs_where!("ended IS NULL AND parent IS NULL ORDER BY id"), [], run)
    }

    /// Newest first, without rehearsals and children.
    pub fn latest_runs(&self, agenda: Option<AgendaId>, limit: u32) -> Result<Vec<Run>> {
        self.list_runs(agenda, false, limit)
    }

    pub fn list_runs(&self, agenda: Option<AgendaId>, children: bool, limit: u32) -> Result<Vec<Run>> {
        match agenda {
            Some(agenda) => self.all(
                runs_where!("agenda_id = ? AND NOT rehearsal AND (? OR parent IS NULL) ORDER BY id DESC LIMIT ?"),
                params![agenda, children, limit],
                run,
            ),
            None => self.all(
                runs_where!("NOT rehearsal AND (? OR parent IS NULL) ORDER BY id DESC LIMIT ?"),
                params![children, limit],
                run,
            ),
        }
    }

    /// The runs that are over and not yet in a workpaper.
    pub fn unnoted_runs(&self) -> Result<Vec<Run>> {
        self.all(runs_where!("NOT noted AND ended IS NOT NULL ORDER BY id"), [], run)
    }

    pub fn mark_noted(&self, id: RunId) -> Result<()> {
        self.run("UPDATE runs SET noted = 1 WHERE id = ?", [id]).map(drop)
    }

    pub fn save_brief(&self, id: RunId, brief: &Brief) -> Result<()> {
        self.run("REPLACE INTO briefs VALUES (?, ?)", params![id, Json(brief)]).map(drop)
    }

    pub fn brief(&self, id: RunId) -> Result<Option<Brief>> {
        self.first("SELECT brief FROM briefs WHERE run = ?", [id], |row| json(row, 0))
    }

    pub fn save_round(&self, id: RunId, number: usize, round: &Round) -> Result<()> {
        let values = params![id, number as i64, Json(&round.reply), round.note];
        self.run("REPLACE INTO rounds VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub fn rounds(&self, id: RunId) -> Result<Vec<Round>> {
        let sql = "SELECT reply, note FROM rounds WHERE run = ? ORDER BY number";
        self.all(sql, [id], |row| Ok(Round { reply: json(row, 0)?, note: row.get(1)? }))
    }

    pub fn save_step(&self, id: RunId, step: &Step) -> Result<()> {
        let sql = "INSERT INTO steps (run, slot, step) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET step = excluded.step";
        self.run(sql, params![id, step.slot, Json(step)]).map(drop)
    }

    pub fn step(&self, id: RunId, slot: &str) -> Result<Option<Step>> {
        self.first("SELECT step FROM steps WHERE run = ? AND slot = ?", params![id, slot], |row| json(row, 0))
    }

    /// In the order in which they started, nested ones included.
    pub fn steps(&self, id: RunId) -> Result<Vec<Step>> {
        self.all("SELECT step FROM steps WHERE run = ? ORDER BY id", [id], |row| json(row, 0))
    }
}
