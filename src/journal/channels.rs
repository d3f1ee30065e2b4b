//! What comes in from chat apps and what goes out to them, kept until it is dealt with.

use rusqlite::types::ToSqlOutput;
use rusqlite::{ToSql, params};

use super::{Db, Json, Millis, Result, count, json, time};
use crate::protocol::channel::{Content, Incoming, Pairing, Parcel, Place, Platform};
use crate::protocol::view::Letter;
use crate::protocol::{ConversationId, RunId, Time};

impl ToSql for Platform {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(<&str>::from(*self).into())
    }
}

/// A message that has no answer yet.
pub struct Unanswered {
    pub id: i64,
    pub message: Incoming,
    pub run: Option<RunId>,
}

pub struct Unsent {
    pub id: i64,
    pub at: Time,
    pub parcel: Parcel,
    /// How many of its parts have gone out.
    pub sent: u32,
}

impl Db<'_> {
    pub fn note_connected(&self, channel: Platform, now: Time) -> Result<()> {
        self.run("INSERT OR IGNORE INTO channels VALUES (?, ?)", params![channel, Millis(now)]).map(drop)
    }

    /// The time of the chat's latest message, else that of the channel's first connection.
    pub fn heard_until(&self, channel: Platform, chat: &str) -> Result<Option<Time>> {
        let sql = "SELECT ifnull((SELECT max(at) FROM inbox WHERE channel = name AND chat = ?), since)
                   FROM channels WHERE name = ?";
        self.first(sql, params![chat, channel], |row| time(row, 0))
    }

    pub fn heard_since(&self, channel: Platform, chat: &str, since: Time, up_to: i64) -> Result<u64> {
        let sql = "SELECT count(*) FROM inbox WHERE channel = ? AND chat = ? AND at > ? AND id <= ?";
        Ok(self.first(sql, params![channel, chat, Millis(since), up_to], |row| count(row, 0))?.unwrap_or(0))
    }

    pub fn begin_pairing(&self, pairing: &Pairing) -> Result<()> {
        let values = params![pairing.name, pairing.code, Millis(pairing.lapses)];
        self.run("REPLACE INTO pairings VALUES (?, ?, ?)", values).map(drop)
    }

    pub fn pairing_code(&self, channel: Platform, now: Time) -> Result<Option<String>> {
        let sql = "SELECT code FROM pairings WHERE channel = ? AND lapses > ?";
        self.first(sql, params![channel, Millis(now)], |row| row.get(0))
    }

    pub fn end_pairing(&self, channel: Platform) -> Result<()> {
        self.run("DELETE FROM pairings WHERE channel = ?", [channel]).map(drop)
    }

    /// Its id, or none if it came before.
    pub fn receive(&self, channel: Platform, message: &Incoming) -> Result<Option<i64>> {
        let sql = "INSERT INTO inbox (channel, key, chat, at, message) SELECT ?1, ?2, ?3, ?4, ?5
                   WHERE NOT EXISTS (SELECT 1 FROM inbox WHERE channel = ?1 AND key = ?2)";
        let added =
            self.run(sql, params![channel, message.key, message.place.chat, Millis(message.at), Json(message)])?;
        Ok((added > 0).then(|| self.0.last_insert_rowid()))
    }

    pub fn unanswered(&self, channel: Platform) -> Result<Vec<Unanswered>> {
        let sql = "SELECT id, message, run FROM inbox WHERE channel = ? AND message IS NOT NULL ORDER BY id";
        self.all(sql, [channel], |row| Ok(Unanswered { id: row.get(0)?, message: json(row, 1)?, run: row.get(2)? }))
    }

    pub(super) fn claim_message(&self, id: i64, run: RunId) -> Result<()> {
        self.run("UPDATE inbox SET run = ? WHERE id = ?", [run, id]).map(drop)
    }

    pub fn settle_message(&self, channel: Platform, id: i64, reply: Option<&Parcel>, now: Time) -> Result<()> {
        self.run("UPDATE inbox SET message = NULL WHERE id = ?", [id])?;
        reply.map_or(Ok(()), |reply| self.queue_parcel(channel, reply, now))
    }

    fn queue_parcel(&self, channel: Platform, parcel: &Parcel, now: Time) -> Result<()> {
        let sql = "INSERT INTO parcels (channel, at, parcel) VALUES (?, ?, ?)";
        self.run(sql, params![channel, Millis(now), Json(parcel)]).map(drop)
    }

    pub fn forward(&self, letter: &Letter, channel: Platform, to: Place, now: Time) -> Result<()> {
        let sql = "SELECT approval FROM outbox WHERE id = ? AND approval IS NOT NULL";
        let content = match self.first(sql, [letter.id], |row| row.get(0))? {
            Some(id) => Content::Request { id, agenda: letter.agenda.clone() },
            None => Content::Letter { run: letter.run, agenda: letter.agenda.clone(), text: letter.text.clone() },
        };
        self.queue_parcel(channel, &Parcel { to, confidential: letter.to.is_empty(), content }, now)
    }

    /// Oldest first.
    pub fn unsent(&self, channel: Platform) -> Result<Vec<Unsent>> {
        self.all("SELECT id, at, parcel, sent FROM parcels WHERE channel = ? ORDER BY id", [channel], |row| {
            Ok(Unsent { id: row.get(0)?, at: time(row, 1)?, parcel: json(row, 2)?, sent: row.get(3)? })
        })
    }

    pub fn note_part_sent(&self, id: i64) -> Result<()> {
        self.run("UPDATE parcels SET sent = sent + 1 WHERE id = ?", [id]).map(drop)
    }

    pub fn drop_parcel(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM parcels WHERE id = ?", [id]).map(drop)
    }

    /// Notes what the chat's latest message is: this request, or none.
    pub fn set_last_request(&self, channel: Platform, chat: &str, approval: Option<i64>, now: Time) -> Result<()> {
        self.run("DELETE FROM last_requests WHERE channel = ? AND chat = ?", params![channel, chat])?;
        let sql = "INSERT INTO last_requests SELECT ?1, ?2, ?3, ?4 WHERE ?3 IS NOT NULL";
        self.run(sql, params![channel, chat, approval, Millis(now)]).map(drop)
    }

    /// Only if it had been sent by then.
    pub fn last_request(&self, channel: Platform, chat: &str, by: Time) -> Result<Option<i64>> {
        let sql = "SELECT approval FROM last_requests WHERE channel = ? AND chat = ? AND at <= ?";
        self.first(sql, params![channel, chat, Millis(by)], |row| row.get(0))
    }

    /// The chat's conversation, begun if it has none.
    pub fn conversation_in(
        &self,
        channel: Platform,
        chat: &str,
        confidential: bool,
        title: &str,
        now: Time,
    ) -> Result<ConversationId> {
        let sql = "SELECT conversation FROM chats WHERE channel = ? AND chat = ? AND confidential = ?";
        if let Some(id) = self.first(sql, params![channel, chat, confidential], |row| row.get(0))? {
            return Ok(id);
        }
        let id = self.begin_conversation(title, now)?;
        self.run("INSERT INTO chats VALUES (?, ?, ?, ?)", params![channel, chat, confidential, id]).map(|_| id)
    }

    pub fn is_with_guests(&self, id: ConversationId) -> Result<bool> {
        Ok(self.first("SELECT 1 FROM chats WHERE conversation = ? AND NOT confidential", [id], |_| Ok(()))?.is_some())
    }

    /// The chat's next message begins a new conversation. The old one stays stored.
    pub fn leave_conversation(&self, channel: Platform, chat: &str) -> Result<()> {
        self.run("DELETE FROM chats WHERE channel = ? AND chat = ?", params![channel, chat]).map(drop)
    }

    /// The turn has no run, since the one that sent it has another ending and does not go with the conversation.
    pub fn add_unasked_turn(&self, id: ConversationId, from: RunId, label: &str, text: &str, now: Time) -> Result<()> {
        let sql = "INSERT INTO turns (conversation, run, at, message, attachments, outcome, reply, tainted)
                   VALUES (?, 0, ?, ?, '[]', 'done', ?, ?)";
        self.run(sql, params![id, Millis(now), label, text, self.is_tainted(from)?])?;
        self.run("UPDATE conversations SET updated = ? WHERE id = ?", params![Millis(now), id]).map(drop)
    }
}
