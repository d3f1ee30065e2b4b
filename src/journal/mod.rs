//! SQLite: the truth about what happened.

mod agendas;
mod approvals;
mod blobs;
mod channels;
mod conversations;
mod desk;
mod events;
mod family;
mod file;
mod fleet;
mod outbox;
mod past;
mod people;
mod remote;
mod retention;
mod runs;
mod salvage;
mod sessions;
mod shadow;
mod shared;
mod taint;
mod traces;
mod usage;
mod voice;

use std::path::Path;

use anyhow::Context;
use parking_lot::Mutex;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, ToSql, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use agendas::{Attempt, Cursor, Finished, Job, Pace, Record};
pub use approvals::{Asked, IN_WORDS, Question, Ruling};
pub use channels::{Unanswered, Unsent};
pub use events::Queued;
pub use file::verify;
pub use fleet::OpenTask;
pub use outbox::Draft;
pub use people::User;
pub use runs::{Round, Run};
pub use salvage::{Salvaged, salvage};
pub use sessions::Session;
pub use traces::{Dep, JobRef, Role, Trace, Written};
pub use usage::Spent;

use crate::protocol::Time;

pub const FILE: &str = "data/mantisclaw.db";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the journal cannot be used: {0}")]
    Unusable(String),
    #[error(
        "the journal is damaged ({0}). Stop the daemon, and run `mantisclaw repair`: it keeps all that can be read"
    )]
    Damaged(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Unusable(error.to_string()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Journal {
    connection: Mutex<Connection>,
    trouble: Mutex<Option<Error>>,
}

impl Journal {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let connection = file::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self { connection: Mutex::new(connection), trouble: Mutex::default() })
    }

    pub fn read<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        work(&Db(&self.connection.lock()))
    }

    /// One transaction. It outlasts a crash of the process.
    pub fn write<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        self.transact(&mut self.connection.lock(), work)
    }

    /// One transaction that also outlasts a power cut: for the record of what is about to be done.
    pub fn write_ahead<T>(&self, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        connection.pragma_update(None, "synchronous", "FULL")?;
        let result = self.transact(&mut connection, work);
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        result
    }

    fn transact<T>(&self, connection: &mut Connection, work: impl FnOnce(&Db<'_>) -> Result<T>) -> Result<T> {
        let changes = connection.total_changes();
        let result = (|| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&Db(&transaction))?;
            transaction.commit()?;
            Ok(value)
        })();
        if result.is_err() || connection.total_changes() != changes {
            *self.trouble.lock() = result.as_ref().err().cloned();
        }
        result
    }

    /// Why the last write failed, if it did.
    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().clone()
    }

    /// After a failed write, finds out whether there is room again.
    pub fn probe(&self) -> Result<()> {
        if self.trouble().is_none() {
            return Ok(());
        }
        self.write(|db| db.run("REPLACE INTO chunks VALUES ('probe', randomblob(262144))", []))?;
        self.write(|db| db.run("DELETE FROM chunks WHERE hash = 'probe'", []).map(drop))
    }
}

/// The journal's queries, inside one `read` or `write`.
pub struct Db<'a>(&'a Connection);

impl Db<'_> {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.0.prepare_cached(sql)?.insert(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params, read: Reader<T>) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T, C: FromIterator<T>>(&self, sql: &str, params: impl Params, read: Reader<T>) -> Result<C> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<C>>()?)
    }
}

type Reader<T> = fn(&Row<'_>) -> rusqlite::Result<T>;

struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        serde_json::to_string(&self.0).map(Into::into).map_err(|e| rusqlite::Error::ToSqlConversionFailure(e.into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    row.get(column).map(|Json(value)| value)
}

struct Millis(Time);

impl ToSql for Millis {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.timestamp_millis().into())
    }
}

impl FromSql for Millis {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let millis = value.as_i64()?;
        Time::from_timestamp_millis(millis).map(Millis).ok_or(FromSqlError::OutOfRange(millis))
    }
}

fn time(row: &Row<'_>, column: usize) -> rusqlite::Result<Time> {
    row.get(column).map(|Millis(time)| time)
}

fn count(row: &Row<'_>, column: usize) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_from_a_newer_version_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        let refusal = Journal::open(&path).err().unwrap();
        assert!(format!("{refusal:#}").contains("newer MantisClaw"));
    }

    #[test]
    fn a_sync_is_asked_to_reach_the_disk_itself() {
        let journal = Journal::open(Path::new(":memory:")).unwrap();
        assert!(journal.connection.lock().pragma_query_value(None, "fullfsync", |row| row.get::<_, bool>(0)).unwrap());
    }

    #[test]
    fn a_full_journal_is_in_trouble_until_there_is_room() {
        let journal = Journal::open(Path::new(":memory:")).unwrap();
        let limit = |pages: u32| journal.connection.lock().pragma_update(None, "max_page_count", pages).unwrap();
        limit(1);
        assert!(journal.write(|db| db.keep(&[7; 100_000], Time::default())).is_err());
        assert!(journal.probe().is_err() && journal.trouble().is_some());
        limit(100_000);
        assert!(journal.probe().is_ok() && journal.trouble().is_none());
    }
}
