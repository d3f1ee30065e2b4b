//! A hub's tasks, and what its agents may ask and did ask of each other.

use rusqlite::{Row, params};

use super::{Db, Json, Millis, Result, json, time};
use crate::protocol::dispatcher::Actor;
use crate::protocol::fleet::{Delegation, Part, Permission, Task};
use crate::protocol::run::Outcome;
use crate::protocol::{RunId, Time};

/// What it takes to go on with a task.
pub struct OpenTask {
    pub id: i64,
    /// What each agent is given.
    pub prompt: String,
    pub by: Actor,
    pub started: Time,
    pub is_cancelled: bool,
}

impl OpenTask {
    /// With the time, since a hub whose journal is new counts its tasks from 1 again.
    pub fn key(&self) -> String {
        format!("task {} of {}", self.id, self.started.timestamp_millis())
    }
}

fn open_task(row: &Row<'_>) -> rusqlite::Result<OpenTask> {
    Ok(OpenTask {
        id: row.get(0)?,
        prompt: row.get(1)?,
        by: json(row, 2)?,
        started: time(row, 3)?,
        is_cancelled: row.get(4)?,
    })
}

fn ended(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Time>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|ended| ended.0))
}

impl Db<'_> {
    /// Frees the pages that were read, for a process that holds many journals.
    pub fn shrink(&self) -> Result<()> {
        self.0.flush_prepared_statement_cache();
        Ok(self.0.release_memory()?)
    }

    pub fn begin_task(&self, text: &str, prompt: &str, by: &Actor, agents: &[String], now: Time) -> Result<OpenTask> {
        let sql = "INSERT INTO fleet_tasks (text, prompt, actor, started) VALUES (?, ?, ?, ?)";
        let id = self.insert(sql, params![text, prompt, Json(by), Millis(now)])?;
        for (place, agent) in (0..).zip(agents) {
            let part =
                Part { agent: agent.clone(), outcome: Outcome::Running, reply: String::new(), run: None, tokens: 0 };
            self.run("INSERT INTO fleet_parts VALUES (?, ?, ?, ?)", params![id, agent, place, Json(part)])?;
        }
        Ok(OpenTask { id, prompt: prompt.into(), by: by.clone(), started: now, is_cancelled: false })
    }

    pub fn save_part(&self, task: i64, part: &Part) -> Result<()> {
        let sql = "UPDATE fleet_parts SET part = ? WHERE task = ? AND agent = ?";
        self.run(sql, params![Json(part), task, part.agent]).map(drop)
    }

    pub fn end_task(&self, id: i64, outcome: Outcome, summary: &str, now: Time) -> Result<()> {
        let sql = "UPDATE fleet_tasks SET outcome = ?, summary = ?, ended = ? WHERE id = ?";
        self.run(sql, params![Json(outcome), summary, Millis(now), id]).map(drop)
    }

    /// None if it is over.
    pub fn cancel_task(&self, id: i64) -> Result<Option<OpenTask>> {
        let sql = "UPDATE fleet_tasks SET cancelled = 1 WHERE id = ? AND ended IS NULL
                   RETURNING id, prompt, actor, started, cancelled";
        self.first(sql, [id], open_task)
    }

    pub fn open_tasks(&self) -> Result<Vec<OpenTask>> {
        self.all("SELECT id, prompt, actor, started, cancelled FROM fleet_tasks WHERE ended IS NULL", [], open_task)
    }

    /// Newest first.
    pub fn tasks(&self, limit: u32, before: Option<i64>) -> Result<Vec<Task>> {
        let sql = r#"SELECT id, text, actor, ifnull(outcome, '"running"'), summary, started, ended FROM fleet_tasks
                     WHERE id < ? ORDER BY id DESC LIMIT ?"#;
        let mut tasks: Vec<Task> = self.all(sql, params![before.unwrap_or(i64::MAX), limit], |row| {
            Ok(Task {
                id: row.get(0)?,
                text: row.get(1)?,
                by: json(row, 2)?,
                outcome: json(row, 3)?,
                results: Vec::new(),
                summary: row.get(4)?,
                started: time(row, 5)?,
                ended: ended(row, 6)?,
            })
        })?;
        for task in &mut tasks {
            let sql = "SELECT part FROM fleet_parts WHERE task = ? ORDER BY place";
            task.results = self.all(sql, [task.id], |row| json(row, 0))?;
            let has = |outcome| task.results.iter().any(|part| part.outcome == outcome);
            if has(Outcome::Waiting) && !has(Outcome::Running) {
                task.outcome = Outcome::Waiting;
            }
        }
        Ok(tasks)
    }

    pub fn permit(&self, Permission { from, to, delegate, query }: &Permission) -> Result<()> {
        self.run("REPLACE INTO fleet_permissions VALUES (?, ?, ?, ?)", params![from, to, delegate, query]).map(drop)
    }

    pub fn forbid(&self, from: &str, to: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM fleet_permissions WHERE asker = ? AND doer = ?", [from, to])? > 0)
    }

    pub fn drop_permissions(&self, agent: &str) -> Result<()> {
        self.run("DELETE FROM fleet_permissions WHERE asker = ?1 OR doer = ?1", [agent]).map(drop)
    }

    pub fn permissions(&self, from: Option<&str>) -> Result<Vec<Permission>> {
        let read = |row: &Row<'_>| {
            Ok(Permission { from: row.get(0)?, to: row.get(1)?, delegate: row.get(2)?, query: row.get(3)? })
        };
        match from {
            Some(from) => self.all("SELECT * FROM fleet_permissions WHERE asker = ?", [from], read),
            None => self.all("SELECT * FROM fleet_permissions", [], read),
        }
    }

    /// Returns the run that an earlier try under this key led to.
    pub fn begin_delegation(&self, key: &str, permission: &Permission, task: &str, now: Time) -> Result<Option<RunId>> {
        let sql = "INSERT INTO fleet_delegations (key, permission, task, started) VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET permission = excluded.permission RETURNING run";
        Ok(self.first(sql, params![key, Json(permission), task, Millis(now)], |row| row.get(0))?.flatten())
    }

    pub fn refuse_delegation(&self, permission: &Permission, task: &str, now: Time) -> Result<()> {
        let sql =
            "INSERT INTO fleet_delegations (permission, task, outcome, started, ended) VALUES (?1, ?2, ?3, ?4, ?4)";
        self.run(sql, params![Json(permission), task, Json(Outcome::Blocked), Millis(now)]).map(drop)
    }

    pub fn note_delegation(&self, key: &str, outcome: Outcome, run: Option<RunId>, now: Time) -> Result<()> {
        let sql = "UPDATE fleet_delegations SET outcome = ?, run = ifnull(?, run), ended = ? WHERE key = ?";
        self.run(sql, params![Json(outcome), run, (!outcome.is_open()).then_some(Millis(now)), key]).map(drop)
    }

    /// Newest first.
    pub fn delegations(&self, limit: u32) -> Result<Vec<Delegation>> {
        let sql =
            "SELECT permission, task, outcome, run, started, ended FROM fleet_delegations ORDER BY id DESC LIMIT ?";
        self.all(sql, [limit], |row| {
            Ok(Delegation {
                permission: json(row, 0)?,
                task: row.get(1)?,
                outcome: json(row, 2)?,
                run: row.get(3)?,
                started: time(row, 4)?,
                ended: ended(row, 5)?,
            })
        })
    }
}
