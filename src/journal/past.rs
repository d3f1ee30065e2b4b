//! What search needs to know of past conversations and runs.

use super::{Db, Result};
use crate::protocol::{ConversationId, RunId};

impl Db<'_> {
    /// Each conversation, with a text that differs after any change to its title or turns.
    pub fn conversation_versions(&self) -> Result<Vec<(ConversationId, String)>> {
        let sql =
            "SELECT id, json_array(title, updated, (SELECT json_array(count(*), max(id), total(outcome = 'running'))
                   FROM turns WHERE conversation = conversations.id)) FROM conversations";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// When the oldest run started, in milliseconds, and the number below which every run is over.
    pub fn settled_runs(&self) -> Result<(i64, RunId)> {
        let sql = "SELECT started, ifnull((SELECT min(id) FROM runs WHERE ended IS NULL), (SELECT max(id) FROM runs))
                   FROM runs ORDER BY id LIMIT 1";
        Ok(self.first(sql, [], |row| row.try_into())?.unwrap_or_default())
    }

    /// From this number on, the runs that are over, have words and belong to no conversation; each with its start.
    pub fn lone_runs(&self, from: RunId) -> Result<Vec<(RunId, i64)>> {
        let sql = "SELECT id, started FROM runs WHERE id >= ? AND ended IS NOT NULL AND NOT rehearsal AND summary != ''
                   AND parent IS NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE run = runs.id)";
        self.all(sql, [from], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
