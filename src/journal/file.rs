//! The journal's file: opening it, bringing it to this version, and telling whether it is whole.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use rusqlite::{Connection, OpenFlags};
use rusqlite_migration::{M, Migrations};
use tempfile::{NamedTempFile, TempPath};

use super::{Error, Result};
use crate::home::files::DRAFT;

pub(super) const MIGRATIONS: &[M<'_>] = &[
    M::up(include_str!("migrations/1.sql")),
    M::up(include_str!("migrations/2-channels.sql")),
    M::up(include_str!("migrations/3-team.sql")),
    M::up(include_str!("migrations/4-fleet.sql")),
    M::up(include_str!("migrations/5-remote.sql")),
    M::up(include_str!("migrations/6-people.sql")),
];

/// Held by whoever may set up, migrate or replace the journal.
pub(super) fn turn(path: &Path) -> Option<File> {
    path.parent().and_then(|folder| File::open(folder).ok()).filter(|folder| folder.lock().is_ok())
}

pub(super) fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

/// Where a copy of the journal goes, under this label.
pub(super) fn backup_path(path: &Path, label: &str) -> anyhow::Result<PathBuf> {
    let folder = path.with_file_name("backups");
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder.join(format!("mantisclaw-{label}.db")))
}

pub(super) fn draft(path: &Path) -> std::io::Result<TempPath> {
    Ok(NamedTempFile::with_prefix_in(DRAFT, path.parent().unwrap_or(path))?.into_temp_path())
}

pub(super) fn open(path: &Path) -> anyhow::Result<Connection> {
    let _turn = turn(path);
    let mut connection = connect(path)?;
    let version = version(&connection)?;
    anyhow::ensure!(version <= MIGRATIONS.len(), "a newer MantisClaw wrote it; upgrade to use it");
    if version < MIGRATIONS.len() {
        if version > 0 {
            back_up(&connection, path, version)
                .context("it needs an upgrade, and the backup that comes first failed")?;
        }
        Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
    }
    Ok(connection)
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(96);
    // Without `fullfsync`, a sync on macOS ends in the drive's cache.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
         PRAGMA journal_size_limit = 8000000; PRAGMA fullfsync = ON;",
    )?;
    Ok(connection)
}

fn back_up(connection: &Connection, path: &Path, version: usize) -> anyhow::Result<()> {
    // SQLite leaves half a file if it is interrupted, and that must not pass for a backup.
    let (draft, to) = (draft(path)?, backup_path(path, &format!("v{version}"))?);
    connection.execute("VACUUM INTO ?", [draft.to_string_lossy()]).map_err(Error::from)?;
    Ok(draft.persist(to)?)
}

/// Reads every page, on a connection of its own, so that the agent works on meanwhile.
pub fn verify(path: &Path) -> Result<()> {
    examine(path, "quick_check(1)")
}

pub(super) fn examine(path: &Path, check: &str) -> Result<()> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    match connection.query_row(&format!("PRAGMA {check}"), [], |row| row.get::<_, String>(0))? {
        finding if finding == "ok" => Ok(()),
        finding => Err(Error::Damaged(finding.lines().last().unwrap_or_default().into())),
    }
}
