//! Who may come in, and the audit log of what they did.

use std::ops::RangeInclusive;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, params};

use super::{Db, Millis, Result, time};
use crate::protocol::Time;
use crate::protocol::dispatcher::Role;
use crate::protocol::people::{AuditEntry, AuditQuery, KeyView, UserView, Verdict};

pub struct User {
    pub id: i64,
    /// Argon2id, as a PHC string.
    pub password_hash: String,
    pub view: UserView,
}

impl FromSql for Role {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

impl FromSql for Verdict {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

fn if_ever(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<Time>> {
    Ok(row.get::<_, Option<Millis>>(column)?.map(|Millis(time)| time))
}

fn user(row: &Row<'_>) -> rusqlite::Result<User> {
    let view = UserView { name: row.get(1)?, role: row.get(2)?, created: time(row, 4)?, signed_in: if_ever(row, 5)? };
    Ok(User { id: row.get(0)?, password_hash: row.get(3)?, view })
}

fn key(row: &Row<'_>) -> rusqlite::Result<KeyView> {
    Ok(KeyView {
        id: row.get(0)?,
        name: row.get(2)?,
        role: row.get(3)?,
        created: time(row, 4)?,
        created_by: row.get(5)?,
        used: if_ever(row, 6)?,
        revoked: if_ever(row, 7)?,
    })
}

impl Db<'_> {
    pub fn users(&self) -> Result<Vec<User>> {
        self.all("SELECT * FROM users ORDER BY name", [], user)
    }

    pub fn user(&self, id: i64) -> Result<Option<User>> {
        self.first("SELECT * FROM users WHERE id = ?", [id], user)
    }

    pub fn user_named(&self, name: &str) -> Result<Option<User>> {
        self.first("SELECT * FROM users WHERE name = ?", [name], user)
    }

    /// False if the name is taken.
    pub fn add_user(&self, name: &str, role: Role, password_hash: &str, now: Time) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO users (name, role, password_hash, created) VALUES (?, ?, ?, ?)";
        Ok(self.run(sql, params![name, role.to_string(), password_hash, Millis(now)])? == 1)
    }

    pub fn set_role(&self, user: i64, role: Role) -> Result<()> {
        self.run("UPDATE users SET role = ? WHERE id = ?", params![role.to_string(), user]).map(drop)
    }

    pub fn set_password(&self, user: i64, password_hash: &str) -> Result<()> {
        self.run("UPDATE users SET password_hash = ? WHERE id = ?", params![password_hash, user]).map(drop)
    }

    pub fn note_sign_in(&self, user: i64, now: Time) -> Result<()> {
        self.run("UPDATE users SET signed_in = ? WHERE id = ?", params![Millis(now), user]).map(drop)
    }

    pub fn remove_user(&self, user: i64) -> Result<()> {
        self.run("DELETE FROM users WHERE id = ?", [user]).map(drop)
    }

    pub fn api_keys(&self) -> Result<Vec<KeyView>> {
        self.all("SELECT * FROM api_keys ORDER BY revoked IS NOT NULL, id DESC", [], key)
    }

    pub fn api_key(&self, hash: &str) -> Result<Option<KeyView>> {
        self.first("SELECT * FROM api_keys WHERE hash = ?", [hash], key)
    }

    pub fn add_api_key(&self, hash: &str, name: &str, role: Role, by: &str, now: Time) -> Result<i64> {
        let sql = "INSERT INTO api_keys (hash, name, role, created, created_by) VALUES (?, ?, ?, ?, ?)";
        self.insert(sql, params![hash, name, role.to_string(), Millis(now), by])
    }

    pub fn note_api_key_use(&self, id: i64, now: Time) -> Result<()> {
        self.run("UPDATE api_keys SET used = ? WHERE id = ?", params![Millis(now), id]).map(drop)
    }

    /// False if there is no such key.
    pub fn revoke_api_key(&self, id: i64, now: Time) -> Result<bool> {
        Ok(self.run("UPDATE api_keys SET revoked = ifnull(revoked, ?) WHERE id = ?", params![Millis(now), id])? == 1)
    }

    /// The entry gets the next id, whatever its own is.
    pub fn append_audit(&self, entry: &AuditEntry) -> Result<()> {
        let AuditEntry { at, actor, role, action, details, verdict, .. } = entry;
        let values =
            params![Millis(*at), actor, role.map(|role| role.to_string()), action, details, verdict.to_string()];
        self.run("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Whether the latest entries hold a refusal of this actor since that time.
    pub fn was_refused(&self, actor: &str, since: Time) -> Result<bool> {
        let sql = "SELECT 1 FROM (SELECT * FROM audit ORDER BY id DESC LIMIT 100)
                   WHERE actor = ? AND verdict = 'refused' AND at > ?";
        Ok(self.first(sql, params![actor, Millis(since)], |_| Ok(()))?.is_some())
    }

    /// Newest first.
    pub fn audit(&self, query: &AuditQuery, times: &RangeInclusive<Time>, limit: u32) -> Result<Vec<AuditEntry>> {
        let sql = "SELECT * FROM audit WHERE id < ?1 AND at BETWEEN ?2 AND ?3
                   AND (?4 = '' OR actor = ?4) AND (?5 = '' OR instr(action || '.', ?5 || '.') = 1)
                   AND (?6 IS NULL OR verdict = ?6) AND instr(lower(details), lower(?7)) > 0
                   ORDER BY id DESC LIMIT ?8";
        let given = |filter: &Option<String>| filter.as_deref().unwrap_or_default().trim().to_owned();
        let values = params![
            query.before.unwrap_or(i64::MAX),
            Millis(*times.start()),
            Millis(*times.end()),
            given(&query.actor).to_lowercase(),
            given(&query.action).to_lowercase(),
            query.verdict.map(|verdict| verdict.to_string()),
            given(&query.find),
            limit,
        ];
        self.all(sql, values, |row| {
            Ok(AuditEntry {
                id: row.get(0)?,
                at: time(row, 1)?,
                actor: row.get(2)?,
                role: row.get(3)?,
                action: row.get(4)?,
                details: row.get(5)?,
                verdict: row.get(6)?,
            })
        })
    }
}
