//! The fleet's shared keys, and the register of its knowledge base.

use chrono::TimeDelta;
use rusqlite::{Row, params};

use super::{Db, Json, Millis, Result, json, time};
use crate::protocol::Time;
use crate::protocol::shared::{Lesson, SharedKey, Slot};

/// How long a key that is gone remembers its version.
const REMEMBERED: TimeDelta = TimeDelta::days(30);
const LIVE: &str = "FROM shared_keys WHERE (expires IS NULL OR expires > ?)";

fn key(row: &Row<'_>) -> rusqlite::Result<SharedKey> {
    Ok(SharedKey {
        slot: Slot { namespace: row.get(0)?, key: row.get(1)? },
        value: json(row, 2)?,
        version: row.get(3)?,
        expires: row.get::<_, Option<Millis>>(4)?.map(|Millis(end)| end),
        author: row.get(5)?,
        updated: time(row, 6)?,
    })
}

/// Without its text.
fn lesson(row: &Row<'_>) -> rusqlite::Result<Lesson> {
    Ok(Lesson { id: row.get(0)?, text: String::new(), author: row.get(2)?, source: row.get(3)?, at: time(row, 4)? })
}

impl Db<'_> {
    pub fn shared_key(&self, slot: &Slot, now: Time) -> Result<Option<SharedKey>> {
        let sql = format!("SELECT * {LIVE} AND namespace = ? AND key = ?");
        self.first(&sql, params![Millis(now), slot.namespace, slot.key], key)
    }

    pub fn shared_keys(&self, namespace: &str, skip: u32, limit: u32, now: Time) -> Result<Vec<SharedKey>> {
        let sql = format!("SELECT * {LIVE} AND namespace = ? ORDER BY key LIMIT ? OFFSET ?");
        self.all(&sql, params![Millis(now), namespace, limit, skip], key)
    }

    pub fn namespaces(&self, now: Time) -> Result<Vec<String>> {
        self.all(&format!("SELECT DISTINCT namespace {LIVE} ORDER BY 1"), [Millis(now)], |row| row.get(0))
    }

    /// Gives it the next version, whatever its own is, and returns that.
    pub fn put_shared_key(&self, new: &SharedKey) -> Result<u32> {
        let SharedKey { slot, value, expires, author, updated, .. } = new;
        self.run("DELETE FROM shared_keys WHERE expires < ?", [Millis(*updated - REMEMBERED)])?;
        let sql = "INSERT INTO shared_keys VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                   SET value = ?3, version = version + 1, expires = ?4, author = ?5, updated = ?6 RETURNING version";
        let row = params![slot.namespace, slot.key, Json(value), expires.map(Millis), author, Millis(*updated)];
        Ok(self.first(sql, row, |row| row.get(0))?.unwrap_or_default())
    }

    pub fn delete_shared_key(&self, slot: &Slot, now: Time) -> Result<()> {
        // A day back, so that a clock that is set back does not revive it.
        let sql = "UPDATE shared_keys SET value = 'null', expires = ? WHERE namespace = ? AND key = ?";
        self.run(sql, params![Millis(now - TimeDelta::days(1)), slot.namespace, slot.key]).map(drop)
    }

    /// The id of the entry with this hash, which is new only if there was none.
    pub fn add_lesson(&self, hash: &str, author: &str, source: &str, now: Time) -> Result<i64> {
        let known = self.first("SELECT id FROM knowledge WHERE hash = ?", [hash], |row| row.get(0))?;
        let sql = "INSERT INTO knowledge VALUES (NULL, ?, ?, ?, ?)";
        known.map_or_else(|| self.insert(sql, params![hash, author, source, Millis(now)]), Ok)
    }

    pub fn lesson(&self, id: i64) -> Result<Option<Lesson>> {
        self.first("SELECT * FROM knowledge WHERE id = ?", [id], lesson)
    }

    pub fn lessons(&self, skip: u32, limit: u32) -> Result<Vec<Lesson>> {
        self.all("SELECT * FROM knowledge ORDER BY id DESC LIMIT ? OFFSET ?", [limit, skip], lesson)
    }

    pub fn forget_lesson(&self, id: i64) -> Result<bool> {
        Ok(self.run("DELETE FROM knowledge WHERE id = ?", [id])? > 0)
    }
}
