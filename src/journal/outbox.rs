//! Messages from the agent.

use chrono::TimeDelta;
use rusqlite::{Row, params};

use super::{Db, Json, Millis, Result, json, time};
use crate::protocol::view::Letter;
use crate::protocol::{AgendaId, RunId, Time};

/// For how long a key drops repeats.
const KEY_SPAN: TimeDelta = TimeDelta::hours(20);

#[derive(Default)]
pub struct Draft<'a> {
    pub run: RunId,
    /// The step that sends it, so that a resumed step sends nothing twice.
    pub slot: Option<&'a str>,
    pub agenda: AgendaId,
    pub to: &'a [String],
    pub text: &'a str,
    pub key: Option<&'a str>,
    pub due: Time,
    /// The request that it tells of.
    pub approval: Option<i64>,
}

macro_rules! letters_where {
    ($rest:literal) => {
        concat!("SELECT o.id, run, agenda, receivers, text, due FROM outbox o JOIN runs ON run = runs.id WHERE ", $rest)
    };
}

fn letter(row: &Row<'_>) -> rusqlite::Result<Letter> {
    let (id, run, agenda) = (row.get(0)?, row.get(1)?, row.get(2)?);
    Ok(Letter { id, run, agenda, to: json(row, 3)?, text: row.get(4)?, at: time(row, 5)? })
}

impl Db<'_> {
    /// False if it was dropped as a repeat.
    pub fn post(&self, draft: &Draft<'_>) -> Result<bool> {
        let Draft { run, slot, agenda, to, text, key, due, approval } = *draft;
        if self.first("SELECT 1 FROM outbox WHERE run = ? AND slot = ?", params![run, slot], |_| Ok(()))?.is_some() {
            return Ok(true);
        }
        let repeat = "SELECT 1 FROM outbox WHERE agenda_id = ? AND key = ? AND due > ?";
        if self.first(repeat, params![agenda, key, Millis(due - KEY_SPAN)], |_| Ok(()))?.is_some() {
            return Ok(false);
        }
        let sql = "INSERT INTO outbox (run, slot, agenda_id, receivers, text, key, due, approval)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![run, slot, agenda, Json(to), text, key, Millis(due), approval]).map(|_| true)
    }

    /// Newest first.
    pub fn letters(&self, now: Time, limit: u32) -> Result<Vec<Letter>> {
        self.all(letters_where!("due <= ? ORDER BY o.id DESC LIMIT ?"), params![Millis(now), limit], letter)
    }

    pub fn undelivered(&self, now: Time) -> Result<Vec<Letter>> {
        self.all(letters_where!("NOT delivered AND due <= ? ORDER BY due"), [Millis(now)], letter)
    }

    pub fn mark_delivered(&self, id: i64) -> Result<()> {
        self.run("UPDATE outbox SET delivered = 1 WHERE id = ?", [id]).map(drop)
    }
}
