//! Remote agents as their hub knows them, and the commands between the two, as each end knows them.

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Db, Json, Millis, Result, count, json};
use crate::protocol::Time;
use crate::protocol::fleet::Card;

pub struct Invited {
    pub name: String,
    pub salt: String,
    /// As it was last seen.
    pub card: Option<Card>,
}

impl Db<'_> {
    pub fn remotes(&self) -> Result<Vec<Invited>> {
        self.all("SELECT * FROM remotes ORDER BY name", [], |row| {
            Ok(Invited { name: row.get(0)?, salt: row.get(1)?, card: json(row, 3).ok() })
        })
    }

    /// For a name that is known, the old invitation is void, and the commands that wait for it stay.
    pub fn invite(&self, name: &str, salt: &str) -> Result<()> {
        let sql = "INSERT INTO remotes (name, salt) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET salt = ?2, home = NULL";
        self.run(sql, [name, salt]).map(drop)
    }

    /// False if another home has taken up the invitation.
    pub fn admit_remote(&self, name: &str, home: &str) -> Result<bool> {
        Ok(self.run("UPDATE remotes SET home = ?2 WHERE name = ?1 AND coalesce(home, ?2) = ?2", [name, home])? > 0)
    }

    pub fn keep_card(&self, card: &Card) -> Result<()> {
        self.run("UPDATE remotes SET card = ? WHERE name = ?", params![Json(card), card.name]).map(drop)
    }

    pub fn remove_remote(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM remotes WHERE name = ?", [name]).map(drop)
    }

    /// One that is not `lasting` is given up if it waits too long.
    pub fn give_order(&self, agent: &str, id: &str, call: &impl Serialize, lasting: bool, now: Time) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO remote_orders VALUES (NULL, ?, ?, ?, ?, NULL, ?)";
        self.run(sql, params![agent, id, Json(call), lasting, Millis(now)]).map(drop)
    }

    pub fn count_open_orders(&self, agent: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM remote_orders WHERE agent = ? AND answer IS NULL";
        Ok(self.first(sql, [agent], |row| count(row, 0))?.unwrap_or(0))
    }

    /// The first open one after this number, with its own.
    pub fn next_order<T: DeserializeOwned>(&self, agent: &str, after: i64) -> Result<Option<(i64, T)>> {
        let sql = "SELECT number, call FROM remote_orders WHERE agent = ? AND number > ? AND answer IS NULL ORDER BY 1";
        self.first(sql, params![agent, after], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    /// False if it was not open.
    pub fn close_order(&self, agent: &str, id: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM remote_orders WHERE agent = ? AND id = ? AND answer IS NULL", [agent, id])? > 0)
    }

    /// Closes an order with its last word, for whoever gives it again.
    pub fn keep_answer(&self, agent: &str, id: &str, answer: &impl Serialize, now: Time) -> Result<()> {
        let sql = "REPLACE INTO remote_orders VALUES (NULL, ?, ?, 'null', TRUE, ?, ?)";
        self.run(sql, params![agent, id, Json(answer), Millis(now)]).map(drop)
    }

    /// None if it was not given, and else its answer, if it has one yet.
    pub fn find_order(&self, agent: &str, id: &str) -> Result<Option<Option<serde_json::Value>>> {
        self.first("SELECT answer FROM remote_orders WHERE agent = ? AND id = ?", [agent, id], |row| {
            Ok(json(row, 0).ok())
        })
    }

    pub fn drop_old_orders(&self, agent: &str, before: Time) -> Result<()> {
        let sql = "DELETE FROM remote_orders WHERE agent = ? AND at < ? AND (answer NOTNULL OR NOT lasting)";
        self.run(sql, params![agent, Millis(before)]).map(drop)
    }

    /// On the agent: none if the hub's order is new, and else its answer, if it got as far as one.
    pub fn begin_order<T: DeserializeOwned>(&self, id: &str, now: Time, forget: Time) -> Result<Option<Option<T>>> {
        self.run("DELETE FROM hub_orders WHERE at < ?", [Millis(forget)])?;
        let known = self.first("SELECT answer FROM hub_orders WHERE id = ?", [id], |row| Ok(json(row, 0).ok()))?;
        self.run("INSERT OR IGNORE INTO hub_orders VALUES (?, NULL, ?)", params![id, Millis(now)])?;
        Ok(known)
    }

    pub fn finish_order(&self, id: &str, answer: &impl Serialize) -> Result<()> {
        self.run("UPDATE hub_orders SET answer = ? WHERE id = ?", params![Json(answer), id]).map(drop)
    }
}
