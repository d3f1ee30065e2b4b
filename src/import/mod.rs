//! `mantisclaw import`: another agent's persona, notes, skills and schedules. A reader for each peer finds them, and
//! only then is anything written. A mark beside what was added keeps a second import from adding it again.

mod hermes;
mod jobs;
mod notes;
mod openclaw;
mod secrets;
mod skills;
mod source;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};

use self::secrets::Sieve;
use self::source::Source;
use crate::home::{Home, files};
use crate::markdown::Document;
use crate::protocol::import::{Fate, Imported, Item};
use crate::protocol::{Env, Time};

#[derive(Args)]
pub struct Options {
    pub peer: Peer,
    /// Its folder [default: ~/.openclaw or ~/.hermes]
    #[arg(long, value_name = "DIR")]
    pub from: Option<PathBuf>,
    /// One of OpenClaw's agents, or a Hermes profile [default: the main one]
    #[arg(long, value_name = "ID")]
    pub from_agent: Option<String>,
    /// Only list what would be added
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Peer {
    Openclaw,
    Hermes,
}

struct Carrier<'a> {
    home: &'a Home,
    peer: Peer,
    dry_run: bool,
    sieve: Sieve,
}

pub fn import(home: &Home, env: &Env, options: &Options, now: Time) -> anyhow::Result<Imported> {
    let &Options { peer, dry_run, .. } = options;
    let source = match peer {
        Peer::Openclaw => openclaw::read(Source::find(home, env, options, openclaw::FOLDERS)?, options)?,
        Peer::Hermes => hermes::read(Source::find(home, env, options, hermes::FOLDERS)?, options)?,
    };
    let root = source.root.display();
    ensure!(source.has_anything(), "{root} holds nothing of {peer}'s. Give its folder with --from");
    ensure!(!source.holds(home.root()), "the home is inside what it would import. Choose another with --home");
    if !dry_run {
        crate::agent::init(home)?;
    }
    let carrier = Carrier { home, peer, dry_run, sieve: Sieve::new(&source.secrets) };
    let mut items = [
        carrier.persona(&source),
        carrier.preferences(&source),
        carrier.memories(&source),
        carrier.skills(&source.skills),
        carrier.jobs(&source.jobs, now),
        source.remarks.clone(),
    ]
    .concat();
    for Item { what, detail, .. } in &mut items {
        (*what, *detail) = (carrier.sieve.clean(what).0, carrier.sieve.clean(detail).0);
    }
    Ok(Imported { from: root.to_string(), dry_run, items })
}

impl Carrier<'_> {
    fn mark(&self, what: &str) -> String {
        format!("<!-- from {}: {what} -->", self.peer)
    }

    fn shown(&self, path: &Path) -> String {
        path.strip_prefix(self.home.root()).unwrap_or(path).to_string_lossy().replace('\\', "/")
    }

    /// `change` gives the file's new text, and what to report if that is written. A missing file is empty.
    fn edit(&self, what: &str, path: &Path, change: impl Fn(&str) -> Result<(String, Vec<Item>), String>) -> Vec<Item> {
        let items = RefCell::new(Vec::new());
        let change = |old: &str| {
            let (new, report) = change(old)?;
            items.replace(report);
            Ok(new)
        };
        let write = || {
            if self.dry_run {
                let old = source::read_text(path)?.unwrap_or_default();
                return change(&old).map(drop).map_err(anyhow::Error::msg);
            }
            std::fs::create_dir_all(path.with_file_name(""))
                .with_context(|| format!("cannot write {}", path.display()))?;
            files::swap(path, change).map(drop)
        };
        match write() {
            Ok(()) => items.take(),
            Err(error) => vec![Fate::Failed.of(what, format!("{error:#}"))],
        }
    }
}

/// For copies that may hold secrets.
fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    #[cfg(unix)]
    std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(folder)
}

/// In a quotation, no line is a setting, a task or a heading, and none can hide what follows.
fn quoted(text: &str) -> String {
    let text = text.trim().replace("\r\n", "\n").replace(|c: char| c.is_control() && !"\r\n\t".contains(c), " ");
    let line = |line: &str| format!("{}\n", format!("> {}", line.replace("<!--", "\\<!--")).trim_end());
    let quote: String = text.split(['\r', '\n']).map(line).collect();
    let closer = Document::parse(&quote).unclosed.map(|open| open.closer + "\n");
    quote + &closer.unwrap_or_default()
}
