//! A new journal, made of whatever can still be read in a damaged one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rusqlite::config::DbConfig;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement, params_from_iter};
use rusqlite_migration::Migrations;

use super::file::{self, MIGRATIONS};
use super::{Db, Error};
use crate::protocol::Time;

/// After a row that cannot be read, this many ids are tried one by one, and then ever longer leaps.
const CAREFUL_STEPS: u32 = 4096;

pub struct Salvaged {
    /// The damaged file, as it was.
    pub kept: PathBuf,
    pub rows: u64,
    /// The tables that could not be read in full.
    pub incomplete: BTreeSet<String>,
}

/// None if the journal is whole. The caller holds the home's lock.
pub fn salvage(path: &Path, now: Time) -> anyhow::Result<Option<Salvaged>> {
    let _turn = file::turn(path);
    match path.exists().then(|| file::examine(path, "integrity_check(1)")) {
        None | Some(Ok(())) => return Ok(None),
        Some(Err(Error::Damaged(_))) => {}
        Some(Err(other)) => return Err(other.into()),
    }
    let kept = file::backup_path(path, &now.format("damaged-%Y%m%d-%H%M%S").to_string())?;
    let beside = |path: &Path, ending: &str| path.with_extension(format!("db{ending}"));
    for ending in ["", "-wal"].into_iter().filter(|ending| beside(path, ending).exists()) {
        fs::copy(beside(path, ending), beside(&kept, ending)).context("cannot keep a copy of the damaged journal")?;
    }

    let draft = file::draft(path)?;
    let mut salvaged = Salvaged { kept, rows: 0, incomplete: BTreeSet::new() };
    rebuild(&Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?, &draft, &mut salvaged)?;
    // The old log would be replayed into the new file.
    for leftover in ["-wal", "-shm"].map(|ending| beside(path, ending)).into_iter().filter(|path| path.exists()) {
        fs::remove_file(leftover)?;
    }
    draft.persist(path)?;
    Ok(Some(salvaged))
}

fn rebuild(old: &Connection, draft: &Path, salvaged: &mut Salvaged) -> anyhow::Result<()> {
    // With this, SQLite reads a file that is shorter than its header says, and passes over a broken table definition.
    old.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    let version = file::version(old).ok().filter(|version| *version > 0).unwrap_or(MIGRATIONS.len());
    anyhow::ensure!(version <= MIGRATIONS.len(), "a newer MantisClaw wrote this journal; repair it with that one");
    let mut new = Connection::open(draft)?;
    Migrations::from_slice(MIGRATIONS).to_version(&mut new, version)?;
    // What the triggers would add is copied like all else. A row whose parent is lost is refused.
    new.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    new.pragma_update(None, "foreign_keys", true)?;
    let new = new.transaction()?;
    let sql = "SELECT name, wr FROM pragma_table_list JOIN sqlite_schema AS made USING (name)
               WHERE made.type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY made.rowid";
    for (table, without_rowid) in Db(&new).all::<(String, bool), Vec<_>>(sql, [], |row| row.try_into())? {
        let mut copy = Copy::new(&new, &table)?;
        if without_rowid {
            copy.rows(old, "SELECT *, 0 FROM", "", None)?
        } else {
            copy.by_rowid(old)?
        }
        salvaged.rows += copy.rows;
        salvaged.incomplete.extend((!copy.whole).then_some(table.clone()));
    }
    // So that the number of a lost run is not given to another.
    let counters = Db(old).all::<(String, i64), Vec<_>>("SELECT * FROM sqlite_sequence", [], |row| row.try_into());
    for counter in counters.unwrap_or_default() {
        new.execute("DELETE FROM sqlite_sequence WHERE name = ?1 AND seq < ?2", (&counter.0, counter.1))?;
        let sql = "INSERT INTO sqlite_sequence SELECT ?1, ?2 WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)";
        new.execute(sql, counter)?;
    }
    Db(&new).forget_broken_contents()?;
    Ok(new.commit()?)
}

/// One table on its way over.
struct Copy<'a> {
    table: &'a str,
    insert: Statement<'a>,
    rows: u64,
    whole: bool,
    /// The rowid that was read last.
    reached: i64,
    at_end: bool,
}

impl<'a> Copy<'a> {
    fn new(new: &'a Connection, table: &'a str) -> rusqlite::Result<Self> {
        let columns = new.prepare(&format!("SELECT * FROM \"{table}\""))?.column_count();
        let insert = new.prepare(&format!("REPLACE INTO \"{table}\" VALUES ({})", vec!["?"; columns].join(",")))?;
        Ok(Self { table, insert, rows: 0, whole: true, reached: -1, at_end: false })
    }

    /// Goes on behind each damaged page.
    fn by_rowid(&mut self, old: &Connection) -> rusqlite::Result<()> {
        let (mut after, mut misses) = (self.reached, 0u32);
        loop {
            self.rows(old, "SELECT *, rowid FROM", "WHERE rowid > ?", Some(after))?;
            misses = if self.reached > after { 0 } else { misses + 1 };
            let leap = 2i64.checked_pow(misses.saturating_sub(CAREFUL_STEPS));
            match leap.and_then(|leap| after.max(self.reached).checked_add(leap)) {
                Some(next) if !self.at_end => after = next,
                _ => return Ok(()),
            }
        }
    }

    /// Up to the first row that cannot be read. Only a failure of the new file is an error.
    fn rows(&mut self, old: &Connection, select: &str, filter: &str, after: Option<i64>) -> rusqlite::Result<()> {
        let Ok(mut query) = old.prepare_cached(&format!("{select} \"{}\" {filter}", self.table)) else {
            (self.whole, self.at_end) = (false, true);
            return Ok(());
        };
        let columns = self.insert.parameter_count();
        let read = |row: &rusqlite::Row<'_>| {
            let values = (0..columns).map(|column| row.get::<_, Value>(column)).collect::<Result<Vec<_>, _>>();
            Ok((values, row.get::<_, i64>(columns)?))
        };
        for row in query.query_map(params_from_iter(after), read)? {
            let Ok((values, rowid)) = row else {
                self.whole = false;
                return Ok(());
            };
            self.reached = self.reached.max(rowid);
            match values.map(|values| self.insert.execute(params_from_iter(values))) {
                Ok(Ok(_)) => self.rows += 1,
                Ok(Err(error)) if !is_about_the_row(&error) => return Err(error),
                _ => self.whole = false,
            }
        }
        self.at_end = true;
        Ok(())
    }
}

fn is_about_the_row(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch))
}
