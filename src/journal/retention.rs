//! Keeps the journal's size bounded.

use chrono::TimeDelta;

use super::{Db, Millis, Result, count};
use crate::protocol::Time;

/// For old file contents, and for what was said to and by the model.
const DETAIL: TimeDelta = TimeDelta::days(30);
/// For the list of runs and what they cost.
const HISTORY: TimeDelta = TimeDelta::days(400);
const CONTENT_BYTES: u64 = 2_000_000_000;

impl Db<'_> {
    /// For when a session has just been closed: prunes if it was the first of its day.
    pub fn prune_daily(&self, now: Time) -> Result<()> {
        let sql = "SELECT count(*) FROM sessions WHERE closed / 86400000 = ? / 86400000";
        if self.first(sql, [Millis(now)], |row| count(row, 0))? == Some(1) { self.prune(now) } else { Ok(()) }
    }

    fn prune(&self, now: Time) -> Result<()> {
        let (detail, history) = (Millis(now - DETAIL), Millis(now - HISTORY));
        for sql in [
            "UPDATE steps SET step = json_remove(step, '$.args', '$.result')
             WHERE run IN (SELECT run FROM briefs JOIN runs ON run = runs.id WHERE ended < ?)",
            "DELETE FROM rounds WHERE run IN (SELECT run FROM briefs JOIN runs ON run = runs.id WHERE ended < ?)",
            "DELETE FROM briefs WHERE (SELECT ended FROM runs WHERE id = run) < ?",
            "DELETE FROM deliveries WHERE at < ?",
            "DELETE FROM inbox WHERE at < ? AND message IS NULL",
            "DELETE FROM parcels WHERE at < ?",
            "DELETE FROM events WHERE at < ?",
            "DELETE FROM blobs WHERE used < ? AND hash NOT IN (SELECT hash FROM traces UNION ALL SELECT hash FROM shadow)",
        ] {
            self.run(sql, [&detail])?;
        }
        for sql in [
            "DELETE FROM runs WHERE started < ?1 AND ended < ?1",
            "DELETE FROM usage WHERE at < ?",
            "DELETE FROM sessions WHERE closed < ?",
            // The latest stays, since its number is a part of keys that must not come again.
            "DELETE FROM fleet_tasks WHERE ended < ? AND id < (SELECT max(id) FROM fleet_tasks)",
            "DELETE FROM fleet_delegations WHERE ended < ?",
        ] {
            self.run(sql, [&history])?;
        }
        self.shrink_to(CONTENT_BYTES)
    }

    /// Drops the oldest contents that no trace needs until the rest fits.
    fn shrink_to(&self, bytes: u64) -> Result<()> {
        loop {
            self.forget_loose_chunks()?;
            let size = self.first("SELECT ifnull(sum(length(bytes)), 0) FROM chunks", [], |row| count(row, 0))?;
            let oldest_tenth = "DELETE FROM blobs WHERE hash IN (
                SELECT hash FROM blobs WHERE hash NOT IN (SELECT hash FROM traces UNION ALL SELECT hash FROM shadow)
                ORDER BY used LIMIT (SELECT count(*) / 10 + 1 FROM blobs))";
            if size <= Some(bytes) || self.run(oldest_tenth, [])? == 0 {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::journal::{Dep, JobRef, Journal};

    #[test]
    fn old_contents_go_by_age_and_size_but_a_traced_one_stays() {
        let journal = Journal::open(Path::new(":memory:")).unwrap();
        let day = |number| Time::default() + TimeDelta::days(number);
        let work = |db: &Db<'_>| {
            let [traced, old, earlier, later] =
                [(0, 0), (1, 0), (2, 20), (3, 21)].map(|(byte, number)| db.keep(&[byte; 1000], day(number)).unwrap());
            db.set_dep(JobRef { agenda: 1, key: "" }, "a.md", &Dep { snapshot: traced.clone(), ..Dep::default() })?;
            let kept = || [&traced, &old, &earlier, &later].map(|blob| db.content(blob).unwrap().is_some());
            db.prune(day(31))?;
            assert_eq!(kept(), [true, false, true, true]);
            db.shrink_to(2000)?;
            assert_eq!(kept(), [true, false, false, true]);
            Ok(())
        };
        journal.write(work).unwrap();
    }
}
