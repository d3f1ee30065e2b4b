//! Files, confined to the allowed folders.

mod content;
mod place;
mod scope;
mod watcher;

use std::io;

pub use content::{Content, Stat};
pub use place::Place;
pub use scope::Scope;
pub use watcher::{Watcher, Watchers};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{0}")]
    Refused(String),
    #[error("{path}: {error}")]
    Io { path: String, error: io::Error },
}

impl FileError {
    /// The same write will work once there is room.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { error, .. } if matches!(error.kind(), StorageFull | QuotaExceeded))
    }
}

pub type Result<T> = std::result::Result<T, FileError>;

/// Dotfiles, and what editors and downloads leave while they work.
pub fn is_leftover(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "~",
        ".swp",
        ".swo",
        ".swx",
        ".tmp",
        ".bak",
        ".part",
        ".partial",
        ".crdownload",
        ".download",
        "_tmp___",
        "_old___",
    ];
    name.starts_with('.')
        || name.starts_with("~$")
        || name.starts_with('#') && name.ends_with('#')
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || matches!(name, "4913" | "Thumbs.db" | "desktop.ini")
}
