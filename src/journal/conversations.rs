//! The owner's conversations. Compacting adds a summary and removes nothing.

use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::{Db, Json, Millis, Result, json, time};
use crate::protocol::conversation::{Conversation, Turn};
use crate::protocol::run::{Order, Outcome};
use crate::protocol::{ConversationId, RunId, Time};

fn conversation(row: &Row<'_>) -> rusqlite::Result<Conversation> {
    Ok(Conversation {
        id: row.get(0)?,
        title: row.get(1)?,
        updated: time(row, 2)?,
        summary: row.get(3)?,
        summed_up_to: row.get(4)?,
    })
}

fn turn(row: &Row<'_>) -> rusqlite::Result<Turn> {
    Ok(Turn {
        id: row.get(0)?,
        run: row.get(2)?,
        at: time(row, 3)?,
        message: row.get(4)?,
        attachments: json(row, 5)?,
        outcome: row.get::<_, String>(6)?.parse().map_err(FromSqlError::other)?,
        reply: row.get(7)?,
    })
}

impl Db<'_> {
    pub fn begin_conversation(&self, title: &str, now: Time) -> Result<ConversationId> {
        self.insert("INSERT INTO conversations (title, updated) VALUES (?, ?)", params![title, Millis(now)])
    }

    pub fn conversation(&self, id: ConversationId) -> Result<Option<Conversation>> {
        self.first("SELECT * FROM conversations WHERE id = ?", [id], conversation)
    }

    pub fn conversations(&self, limit: u32) -> Result<Vec<Conversation>> {
        self.all("SELECT * FROM conversations ORDER BY updated DESC, id DESC LIMIT ?", [limit], conversation)
    }

    /// The latest `limit` of those after the turn `after`, oldest first.
    pub fn turns(&self, id: ConversationId, after: i64, limit: u32) -> Result<Vec<Turn>> {
        let sql = "SELECT * FROM (SELECT * FROM turns WHERE conversation = ? AND id > ? ORDER BY id DESC LIMIT ?) ORDER BY id";
        self.all(sql, params![id, after, limit], turn)
    }

    pub(super) fn add_turn(&self, id: ConversationId, run: RunId, order: &Order, now: Time) -> Result<()> {
        let paths: Vec<_> = order.attachments.iter().map(|file| &file.path).collect();
        // Through a join, so that a conversation that was deleted a moment ago is no error.
        let sql = "INSERT INTO turns (conversation, run, at, message, attachments) SELECT id, ?, ?, ?, ? FROM conversations WHERE id = ?";
        self.run(sql, params![run, Millis(now), order.task, Json(paths), id])?;
        self.run("UPDATE conversations SET updated = ? WHERE id = ?", params![Millis(now), id]).map(drop)
    }

    pub(super) fn answer_turn(&self, run: RunId, outcome: Outcome, reply: &str) -> Result<()> {
        self.run("UPDATE turns SET outcome = ?, reply = ? WHERE run = ?", params![outcome.to_string(), reply, run])
            .map(drop)
    }

    pub fn rename_conversation(&self, id: ConversationId, title: &str) -> Result<()> {
        self.run("UPDATE conversations SET title = ? WHERE id = ?", params![title, id]).map(drop)
    }

    pub fn sum_up(&self, id: ConversationId, summary: &str, up_to: i64) -> Result<()> {
        self.run("UPDATE conversations SET summary = ?, summed_up_to = ? WHERE id = ?", params![summary, up_to, id])
            .map(drop)
    }

    /// A new conversation with the turns up to `last`, and with the summary if that covers no later one.
    pub fn branch(&self, from: &Conversation, title: &str, last: i64, now: Time) -> Result<ConversationId> {
        let id = self.begin_conversation(title, now)?;
        let copy = "INSERT INTO turns (conversation, run, at, message, attachments, outcome, reply, tainted)
                    SELECT ?, run, at, message, attachments, outcome, reply, tainted FROM turns
                    WHERE conversation = ? AND id > ? AND id <= ? ORDER BY id";
        let summed = if from.summed_up_to <= last { from.summed_up_to } else { 0 };
        if self.run(copy, params![id, from.id, 0, summed])? > 0 {
            self.sum_up(id, &from.summary, self.0.last_insert_rowid())?;
        }
        self.run(copy, params![id, from.id, summed, last]).map(|_| id)
    }

    /// Its runs lose their words too, unless a branch shares them. They keep their effects, for undo.
    pub fn delete_conversation(&self, id: ConversationId) -> Result<()> {
        macro_rules! own_runs {
            ($start:literal) => {
                concat!($start, " IN (SELECT run FROM turns mine WHERE conversation = ?1
                                      AND NOT EXISTS (SELECT 1 FROM turns WHERE run = mine.run AND conversation != ?1))")
            };
        }
        let statements = [
            own_runs!("DELETE FROM briefs WHERE run"),
            own_runs!("DELETE FROM rounds WHERE run"),
            own_runs!("UPDATE steps SET step = json_remove(step, '$.args', '$.result', '$.control') WHERE run"),
            own_runs!(
                r#"UPDATE runs SET summary = '', "order" = json_remove("order", '$.task', '$.conversation') WHERE id"#
            ),
            "DELETE FROM conversations WHERE id = ?",
        ];
        statements.into_iter().try_for_each(|sql| self.run(sql, [id]).map(drop))
    }
}
