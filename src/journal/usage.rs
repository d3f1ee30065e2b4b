//! The ledger of model calls.

use std::collections::HashMap;

use rusqlite::{Row, params};

use super::{Db, Millis, Result, count, time};
use crate::protocol::chat::Usage;
use crate::protocol::models::Price;
use crate::protocol::{AgendaId, RunId, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub tokens: u64,
    /// What the tokens that have a price cost.
    pub money: f64,
    /// The tokens that have none.
    pub unpriced: u64,
}

impl Spent {
    /// Unknown unless there are tokens, and all have a price.
    pub fn cost(&self) -> Option<f64> {
        (self.tokens > 0 && self.unpriced == 0).then_some(self.money)
    }
}

impl std::iter::Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            tokens: sum.tokens + part.tokens,
            money: sum.money + part.money,
            unpriced: sum.unpriced + part.unpriced,
        })
    }
}

fn spent(row: &Row<'_>) -> rusqlite::Result<(AgendaId, Spent)> {
    Ok((row.get(0)?, Spent { tokens: count(row, 1)?, money: row.get(2)?, unpriced: count(row, 3)? }))
}

impl Db<'_> {
    pub fn spend(
        &self,
        run: Option<RunId>,
        purpose: &str,
        model: &str,
        usage: Usage,
        price: Option<Price>,
        now: Time,
    ) -> Result<()> {
        // A server can claim any number, and SQLite refuses a sum that overflows.
        let [input, output, cached, reasoning] = [usage.input, usage.output, usage.cached, usage.reasoning]
            .map(|tokens| u32::try_from(tokens).unwrap_or(u32::MAX));
        let sql = "INSERT INTO usage
                   VALUES (?1, ?2, ifnull((SELECT agenda_id FROM runs WHERE id = ?2), 0), ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
        let cost = price.map(|price| price.of(usage));
        self.run(sql, params![Millis(now), run, purpose, model, input, output, cached, reasoning, cost])?;
        run.map_or(Ok(()), |run| self.charge(run, input.saturating_add(output), cost))
    }

    pub fn spent_since(&self, since: Time) -> Result<HashMap<AgendaId, Spent>> {
        let sql = "SELECT agenda_id, sum(input + output), total(cost), sum(iif(cost IS NULL, input + output, 0))
                   FROM usage WHERE at >= ? GROUP BY agenda_id";
        self.all(sql, [Millis(since)], spent)
    }

    /// By agenda: how many runs it made, what they cost, and when the first began.
    pub fn history_since(&self, since: Time) -> Result<HashMap<AgendaId, (u64, u64, Time)>> {
        let sql = "SELECT agenda_id, count(*), sum(tokens), min(started) FROM runs INDEXED BY runs_by_start
                   WHERE started >= ? AND NOT rehearsal AND outcome != 'missed' AND parent IS NULL GROUP BY agenda_id";
        self.all(sql, [Millis(since)], |row| Ok((row.get(0)?, (count(row, 1)?, count(row, 2)?, time(row, 3)?))))
    }
}
