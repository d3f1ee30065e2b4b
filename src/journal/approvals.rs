//! What runs asked of the owner, and the permissions that outlast one call.

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Db, JobRef, Json, Millis, Result, json, time};
use crate::protocol::view::{Approval, Grant};
use crate::protocol::{RunId, Time};

/// One exact call that needs the owner.
pub struct Question<'a> {
    pub run: RunId,
    pub slot: &'a str,
    pub tool: &'a str,
    pub args: &'a Value,
    /// The file that raised the call's level, or empty if the tool itself is above the level.
    pub subject: &'a str,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Approved,
    Denied,
    Answered(String),
}

pub struct Asked {
    pub approval: Approval,
    pub subject: String,
    pub ruling: Option<Ruling>,
}

/// The subject of a question in words, as against a call to approve.
pub const IN_WORDS: &str = "?";

impl Asked {
    pub fn is_question(&self) -> bool {
        self.subject == IN_WORDS
    }

    pub fn is_pending(&self, now: Time) -> bool {
        self.ruling.is_none() && now < self.approval.lapses
    }
}

/// A child's request counts as that of the run at the top, which is the one that the owner knows.
macro_rules! asked_where {
    ($rest:literal) => {
        concat!(
            "SELECT a.id, ifnull(root, run), agenda, tool, args, reason, lapses, subject, ruling
             FROM runs CROSS JOIN approvals a ON run = runs.id WHERE ended IS NULL AND ",
            $rest
        )
    };
}

fn asked(row: &Row<'_>) -> rusqlite::Result<Asked> {
    let approval = Approval {
        id: row.get(0)?,
        run: row.get(1)?,
        agenda: row.get(2)?,
        tool: row.get(3)?,
        args: json(row, 4)?,
        reason: row.get(5)?,
        lapses: time(row, 6)?,
    };
    Ok(Asked { approval, subject: row.get(7)?, ruling: row.get::<_, Option<Json<_>>>(8)?.map(|ruling| ruling.0) })
}

impl Db<'_> {
    pub fn ask(&self, q: &Question<'_>, reason: &str, lapses: Time) -> Result<i64> {
        let sql = "INSERT INTO approvals (run, slot, tool, args, subject, reason, lapses) VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.insert(sql, params![q.run, q.slot, q.tool, Json(q.args), q.subject, reason, Millis(lapses)])
    }

    pub fn asked_before(&self, q: &Question<'_>) -> Result<Option<Asked>> {
        let sql = asked_where!("run = ? AND slot = ? AND tool = ? AND args = ? AND subject = ?");
        self.first(sql, params![q.run, q.slot, q.tool, Json(q.args), q.subject], asked)
    }

    /// None once its run is over.
    pub fn asked(&self, id: i64) -> Result<Option<Asked>> {
        self.first(asked_where!("a.id = ?"), [id], asked)
    }

    pub fn pending_approvals(&self, now: Time) -> Result<Vec<Approval>> {
        let sql = asked_where!("ruling IS NULL AND lapses > ? ORDER BY runs.id");
        self.all(sql, [Millis(now)], |row| Ok(asked(row)?.approval))
    }

    pub fn rule(&self, id: i64, ruling: &Ruling) -> Result<()> {
        self.run("UPDATE approvals SET ruling = ? WHERE id = ?", params![Json(ruling), id]).map(drop)
    }

    pub fn grant(&self, job: JobRef<'_>, always: bool, tool: &str, subject: &str) -> Result<()> {
        let sql = "INSERT INTO grants (agenda_id, job, tool, subject) VALUES (?, ?, ?, ?)";
        self.run(sql, params![job.agenda, (!always).then_some(job.key), tool, subject]).map(drop)
    }

    pub fn is_granted(&self, job: JobRef<'_>, tool: &str, subject: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM grants WHERE agenda_id = ?1 AND ifnull(job, ?2) = ?2 AND tool = ?3 AND subject = ?4";
        Ok(self.first(sql, params![job.agenda, job.key, tool, subject], |_| Ok(()))?.is_some())
    }

    pub fn grants(&self) -> Result<Vec<Grant>> {
        let sql = "SELECT g.id, ifnull(name, 'Chat'), tool, subject, job IS NULL
                   FROM grants g LEFT JOIN agendas a ON a.id = agenda_id ORDER BY g.id";
        self.all(sql, [], |row| {
            let (id, agenda, tool, subject, always) = row.try_into()?;
            Ok(Grant { id, agenda, tool, subject, always })
        })
    }

    pub fn revoke(&self, id: i64) -> Result<bool> {
        Ok(self.run("DELETE FROM grants WHERE id = ?", [id])? > 0)
    }

    pub fn end_task_grants(&self, job: JobRef<'_>) -> Result<()> {
        self.run("DELETE FROM grants WHERE agenda_id = ? AND job = ?", params![job.agenda, job.key]).map(drop)
    }
}
