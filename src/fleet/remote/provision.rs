//! What the hub pushes to an agent: its identity, skills, model settings and provider keys.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use walkdir::WalkDir;

use crate::fleet::Hub;
use crate::home::files::Stamp;
use crate::home::{Home, Pushed};
use crate::protocol::aams;
use crate::protocol::effect::hash;
use crate::world::files::is_leftover;

pub const IDENTITY: &str = "identity";
pub const SKILLS: &str = "skills";
/// Of all files together.
const MOST_BYTES: u64 = 20_000_000;

#[derive(Serialize, Deserialize)]
pub struct Provision {
    pub version: String,
    pub settings: Pushed,
    /// By their paths, which start with `identity/` or `skills/`.
    pub files: BTreeMap<String, Packed>,
    /// The agents that it may hand work to.
    pub peers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub base64: String,
    pub is_program: bool,
}

/// Where the hub keeps an agent's `identity/`, and the `skills/` that only it gets. No tool reaches into `config/`.
pub fn folder(hub: &Home, agent: &str) -> PathBuf {
    hub.root().join("config/remote").join(agent)
}

/// A provision whose files have not been read yet.
pub struct Stock {
    pub version: String,
    settings: Pushed,
    files: BTreeMap<String, (PathBuf, Metadata)>,
    peers: Vec<String>,
}

impl Stock {
    pub fn take(hub: &Arc<Hub>, agent: &str) -> Self {
        let (home, peers) = (hub.agent.home(), hub.peers(agent).names());
        let (own, settings) = (folder(home, agent), Pushed::of(&hub.agent.present().config));
        let sources =
            [(SKILLS, home.body_path(aams::SKILLS)), (SKILLS, own.join(SKILLS)), (IDENTITY, own.join(IDENTITY))];
        let files: BTreeMap<_, _> = sources.iter().flat_map(|(kind, top)| walk(kind, top)).collect();
        let stamps: Vec<_> =
            files.iter().map(|(path, (_, facts))| (path, Stamp::from_metadata(facts).number())).collect();
        Self { version: hash(json!((&settings, &peers, stamps)).to_string()), settings, files, peers }
    }

    pub fn pack(self) -> Provision {
        let mut room = MOST_BYTES;
        let mut read = |file: &Path, facts: &Metadata| {
            room = room.checked_sub(facts.len()).ok_or("all files together may have 20 MB")?;
            let bytes = fs::read(file).map_err(|error| error.to_string())?;
            Ok::<_, String>(Packed { base64: BASE64_STANDARD.encode(bytes), is_program: is_program(facts) })
        };
        let packed = self.files.into_iter().filter_map(|(path, (file, facts))| {
            let left_out = |cause| tracing::warn!("{} is not sent to remote agents: {cause}", file.display());
            Some((path, read(&file, &facts).map_err(left_out).ok()?))
        });
        Provision { version: self.version, settings: self.settings, files: packed.collect(), peers: self.peers }
    }
}

/// A link is passed over, since it could lead to a secret of the hub's.
fn walk<'a>(kind: &'a str, top: &'a Path) -> impl Iterator<Item = (String, (PathBuf, Metadata))> + 'a {
    let entries = WalkDir::new(top).min_depth(1).into_iter();
    entries.filter_entry(|entry| !is_leftover(&entry.file_name().to_string_lossy())).flatten().filter_map(
        move |entry| {
            let facts = entry.path().symlink_metadata().ok().filter(Metadata::is_file)?;
            let path = format!("{kind}/{}", entry.path().strip_prefix(top).ok()?.to_str()?.replace('\\', "/"));
            Some((path, (entry.into_path(), facts)))
        },
    )
}

#[cfg(unix)]
fn is_program(facts: &Metadata) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&facts.permissions()) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_program(_: &Metadata) -> bool {
    false
}
