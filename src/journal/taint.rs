//! Which runs have read outside text, and which files hold it.

use std::collections::HashSet;

use super::{Db, Result};
use crate::protocol::effect::{Effect, How};
use crate::protocol::run::Step;
use crate::protocol::{ConversationId, RunId};

impl Db<'_> {
    /// The run at the top bears the mark for all below it.
    pub fn taint_run(&self, run: RunId) -> Result<()> {
        self.run("UPDATE runs SET tainted = 1 WHERE id = (SELECT ifnull(root, id) FROM runs WHERE id = ?)", [run])
            .map(drop)
    }

    pub fn is_tainted(&self, run: RunId) -> Result<bool> {
        let sql = "SELECT tainted FROM runs WHERE id = (SELECT ifnull(root, id) FROM runs WHERE id = ?)";
        Ok(self.first(sql, [run], |row| row.get(0))?.unwrap_or(false))
    }

    /// Earlier replies, and their summary, may repeat outside text.
    pub fn inherit_taint(&self, run: RunId, conversation: ConversationId) -> Result<()> {
        let sql = "UPDATE runs SET tainted = 1 WHERE id = ?
                   AND EXISTS (SELECT 1 FROM turns LEFT JOIN runs earlier ON earlier.id = run
                               WHERE conversation = ? AND (earlier.tainted OR turns.tainted))";
        self.run(sql, [run, conversation]).map(drop)
    }

    /// A watched URL is outside text itself.
    pub fn is_tainted_file(&self, path: &str) -> Result<bool> {
        Ok(path.contains("://") || self.first("SELECT 1 FROM tainted WHERE path = ?", [path], |_| Ok(()))?.is_some())
    }

    pub fn tainted_files(&self) -> Result<HashSet<String>> {
        self.all("SELECT path FROM tainted", [], |row| row.get(0))
    }

    /// From what the step read to its run, and from the run to what the step wrote. A moved file takes its own along.
    /// A file is clean again only when the agent makes it anew: a person's edit leaves the outside text in it.
    pub fn spread_taint(&self, run: RunId, step: &Step, rehearsal: bool) -> Result<()> {
        if step.is_tainted() {
            self.taint_run(run)?;
        }
        let (tainted, mut moving) = (self.is_tainted(run)?, false);
        for change in step.effects.iter().filter_map(Effect::change).filter(|_| !rehearsal) {
            let now = match change.how {
                How::Move if !change.after.exists() => {
                    moving = self.is_tainted_file(&change.path)?;
                    continue;
                }
                How::Move => moving,
                _ if change.before.exists() && !tainted || !change.after.exists() => continue,
                _ => tainted,
            };
            let sql =
                if now { "INSERT OR IGNORE INTO tainted VALUES (?)" } else { "DELETE FROM tainted WHERE path = ?" };
            self.run(sql, [&change.path])?;
        }
        Ok(())
    }
}
