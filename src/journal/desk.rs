//! The dashboard's queries. None reads more for a longer history.

use std::collections::HashMap;
use std::ops::Range;

use rusqlite::params;

use super::{Db, Result, count};
use crate::protocol::{AgendaId, RunId, Time};

const HOUR: i64 = 3_600_000;

impl Db<'_> {
    /// Newest first, without rehearsals and children.
    pub fn runs_before(&self, agenda: Option<AgendaId>, before: RunId, limit: u32) -> Result<Vec<RunId>> {
        match agenda {
            Some(agenda) => self.all(
                "SELECT id FROM runs WHERE agenda_id = ? AND id < ? AND NOT rehearsal AND parent IS NULL ORDER BY id DESC LIMIT ?",
                params![agenda, before, limit],
                |row| row.get(0),
            ),
            None => self.all(
                "SELECT id FROM runs WHERE id < ? AND NOT rehearsal AND parent IS NULL ORDER BY id DESC LIMIT ?",
                params![before, limit],
                |row| row.get(0),
            ),
        }
    }

    pub fn agenda_names(&self) -> Result<HashMap<AgendaId, String>> {
        self.all("SELECT id, name FROM agendas", [], |row| row.try_into())
    }

    /// Tokens by agenda. Where midnight is not on a full hour of UTC, the day's two ends come from the calls.
    pub fn spent_on(&self, day: Range<Time>) -> Result<Vec<(AgendaId, u64)>> {
        let (start, end) = (day.start.timestamp_millis(), day.end.timestamp_millis());
        let sql = "SELECT agenda_id, sum(tokens) FROM (
                       SELECT agenda_id, input + output AS tokens FROM usage WHERE at >= ?1 AND at < ?2
                       UNION ALL SELECT agenda_id, tokens FROM usage_hours WHERE at >= ?2 AND at < ?3
                       UNION ALL SELECT agenda_id, input + output FROM usage WHERE at >= ?3 AND at < ?4
                   ) GROUP BY agenda_id";
        let bounds = [start, start + (-start).rem_euclid(HOUR), end - end.rem_euclid(HOUR), end];
        self.all(sql, bounds, |row| Ok((row.get(0)?, count(row, 1)?)))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use chrono::TimeDelta;

    use super::*;
    use crate::journal::Journal;
    use crate::protocol::chat::Usage;

    #[test]
    fn a_day_that_starts_off_the_hour_counts_exactly_its_own_calls() {
        let journal = Journal::open(Path::new(":memory:")).unwrap();
        let midnight: Time = "2027-01-03T18:15:00Z".parse().unwrap();
        let spent = journal.write(|db| {
            for (minutes, input) in [(-1, 1), (0, 10), (600, 100), (601, 1000), (1439, 10_000), (1440, 100_000)] {
                db.spend(
                    None,
                    "plan",
                    "m",
                    Usage { input, ..Usage::default() },
                    None,
                    midnight + TimeDelta::minutes(minutes),
                )?;
            }
            db.spent_on(midnight..midnight + TimeDelta::days(1))
        });
        assert_eq!(spent.unwrap(), [(0, 11_110)]);
    }
}
