//! File contents by their hash, for diffs and undo.

use rusqlite::params;

use super::{Db, Millis, Result};
use crate::protocol::Time;
use crate::protocol::effect::{Snapshot, hash};

const CHUNK: usize = 64 * 1024;

impl Db<'_> {
    pub fn keep(&self, bytes: &[u8], now: Time) -> Result<Snapshot> {
        let snapshot = Snapshot::of(bytes);
        let blob = &snapshot.hash;
        if self.run("UPDATE blobs SET used = ? WHERE hash = ?", params![Millis(now), blob])? == 0 {
            self.run("INSERT INTO blobs VALUES (?, ?)", params![blob, Millis(now)])?;
            for (number, chunk) in (0u32..).zip(bytes.chunks(CHUNK)) {
                let name = hash(chunk);
                self.run("INSERT OR IGNORE INTO chunks VALUES (?, ?)", params![name, chunk])?;
                self.run("INSERT INTO parts VALUES (?, ?, ?)", params![blob, number, name])?;
            }
        }
        Ok(snapshot)
    }

    /// Empty for a file that was not there; none if no copy is kept.
    pub fn content(&self, snapshot: &Snapshot) -> Result<Option<Vec<u8>>> {
        if snapshot.size == 0 { Ok(Some(Vec::new())) } else { self.blob(&snapshot.hash) }
    }

    /// SQLite has no checksums, and a flipped bit must not reach the owner's file through an undo.
    fn blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM parts JOIN chunks ON hash = chunk WHERE blob = ? ORDER BY number";
        let bytes = self.all::<Vec<u8>, Vec<_>>(sql, [name], |row| row.get(0))?.concat();
        Ok((hash(&bytes) == name).then_some(bytes))
    }

    /// Or `keep` would take them for kept, and never store them again.
    pub(super) fn forget_broken_contents(&self) -> Result<()> {
        for name in self.all::<String, Vec<_>>("SELECT hash FROM blobs", [], |row| row.get(0))? {
            if self.blob(&name)?.is_none() {
                self.run("DELETE FROM blobs WHERE hash = ?", [name])?;
            }
        }
        self.forget_loose_chunks()
    }

    pub(super) fn forget_loose_chunks(&self) -> Result<()> {
        self.run("DELETE FROM chunks WHERE NOT EXISTS (SELECT 1 FROM parts WHERE chunk = hash)", []).map(drop)
    }
}
