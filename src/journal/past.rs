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

    /// The runs that are over, have words, and belong to no conversation; each with its start, in milliseconds.
    pub fn lone_runs(&self) -> Result<Vec<(RunId, i64)>> {
        let sql = "SELECT id, started FROM runs WHERE ended IS NOT NULL AND NOT rehearsal AND summary != ''
                   AND parent IS NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE run = runs.id)";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
