//! What the voice assistant needs to know.

use rusqlite::params;

use super::{Db, Millis, Result};
use crate::protocol::run::Outcome;
use crate::protocol::{ConversationId, Time};

impl Db<'_> {
    /// The first conversation with this title.
    pub fn conversation_titled(&self, title: &str) -> Result<Option<ConversationId>> {
        self.first("SELECT id FROM conversations WHERE title = ? ORDER BY id LIMIT 1", [title], |row| row.get(0))
    }

    /// For each agenda, how many of its runs since then ended so, and the summary of the last. The latest come first.
    pub fn work_since(&self, since: Time, outcome: Outcome) -> Result<Vec<(String, u32, String)>> {
        let sql = "SELECT agenda, count(*), summary, max(id) AS last FROM runs INDEXED BY runs_by_start
                   WHERE started >= ? AND outcome = ? AND agenda_id != 0 AND NOT rehearsal
                   GROUP BY agenda_id ORDER BY last DESC";
        self.all(sql, params![Millis(since), outcome.to_string()], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }
}
