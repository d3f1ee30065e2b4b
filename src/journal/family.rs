//! A run together with its children, and theirs.

use rusqlite::{Row, params};

use super::runs::{run, runs_where};
use super::{Db, Result, Run, Spent, count, json};
use crate::protocol::RunId;
use crate::protocol::chat::Usage;
use crate::protocol::run::{Control, INHERITED, Step, Wait};

/// The run `?1` and all below it.
macro_rules! with_family {
    ($rest:expr) => {
        concat!(
            "WITH RECURSIVE family (member) AS (SELECT ?1 UNION ALL SELECT id FROM family CROSS JOIN runs ON parent = member) ",
            $rest
        )
    };
}

impl Db<'_> {
    pub fn run_with_ticket(&self, ticket: &str) -> Result<Option<Run>> {
        self.first(runs_where!("ticket = ?"), [ticket], run)
    }

    pub fn children(&self, parent: RunId) -> Result<Vec<Run>> {
        self.all(runs_where!("parent = ? ORDER BY id"), [parent], run)
    }

    pub fn open_descendants(&self, id: RunId) -> Result<Vec<Run>> {
        self.all(with_family!(runs_where!("id IN family AND id != ?1 AND +ended IS NULL")), [id], run)
    }

    /// What the runs below a root wait for.
    pub fn waits_below(&self, root: RunId) -> Result<Vec<Wait>> {
        self.all("SELECT wait FROM runs WHERE ended IS NULL AND root = ? AND wait IS NOT NULL", [root], |row| {
            json(row, 0)
        })
    }

    /// Newest first.
    pub fn runs_of_workflow(&self, name: &str, limit: u32) -> Result<Vec<Run>> {
        self.all(runs_where!("workflow = ? ORDER BY id DESC LIMIT ?"), params![name, limit], run)
    }

    /// All that a run answers for: its own steps, and among them those of its children, as if they were nested ones.
    pub fn all_steps(&self, id: RunId) -> Result<Vec<Step>> {
        let sql = with_family!("SELECT step, run, run = ?1 FROM family CROSS JOIN steps ON run = member ORDER BY id");
        self.all(sql, [id], |row| {
            let mut step: Step = json(row, 0)?;
            if !row.get(2)? {
                step.slot = format!("{INHERITED}{}.{}", row.get::<_, RunId>(1)?, step.slot);
                step.control.take_if(|control| matches!(control, Control::Load(_)));
            }
            Ok(step)
        })
    }

    /// Children work side by side, so the order in which their steps began need not be the order of their writes.
    pub fn put_step_last(&self, id: RunId, slot: &str) -> Result<()> {
        let sql = "UPDATE steps SET id = (SELECT max(id) + 1 FROM steps) WHERE run = ? AND slot = ?";
        self.run(sql, params![id, slot]).map(drop)
    }

    pub fn save_verdict(&self, id: RunId, verdict: &str) -> Result<()> {
        self.run("UPDATE runs SET verdict = ? WHERE id = ?", params![verdict, id]).map(drop)
    }

    /// Adds to what the run and those above it have spent.
    pub fn charge(&self, id: RunId, tokens: u32, cost: Option<f64>) -> Result<()> {
        let sql = "WITH RECURSIVE line (member) AS (SELECT ?1 UNION ALL SELECT parent FROM line CROSS JOIN runs ON id = member)
                   UPDATE runs SET tokens = tokens + ?2, money = money + ifnull(?3, 0), unpriced = unpriced + iif(?3 IS NULL, ?2, 0)
                   WHERE id IN line";
        self.run(sql, params![id, tokens, cost]).map(drop)
    }

    pub fn spent_in(&self, id: RunId) -> Result<Spent> {
        let spent = |row: &Row<'_>| Ok(Spent { tokens: count(row, 0)?, money: row.get(1)?, unpriced: count(row, 2)? });
        Ok(self.first("SELECT tokens, money, unpriced FROM runs WHERE id = ?", [id], spent)?.unwrap_or_default())
    }

    /// A run's tokens, by kind.
    pub fn usage_in(&self, id: RunId) -> Result<Usage> {
        let sql = with_family!(
            "SELECT sum(input), sum(output), sum(cached), sum(reasoning) FROM family CROSS JOIN usage ON run = member
             HAVING count(*) > 0"
        );
        let usage = |row: &Row<'_>| {
            let (input, output) = (count(row, 0)?, count(row, 1)?);
            Ok(Usage { input, output, cached: count(row, 2)?, reasoning: count(row, 3)?, ..Usage::default() })
        };
        Ok(self.first(sql, [id], usage)?.unwrap_or_default())
    }
}
