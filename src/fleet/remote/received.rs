//! Puts what the hub pushed into an agent's home, but never over what was written there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::provision::{IDENTITY, Packed, Provision, SKILLS};
use crate::home::{Home, files};
use crate::protocol::aams;
use crate::protocol::effect::hash;

const RECORD: &str = "received.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Received {
    pub version: String,
    pub peers: Vec<String>,
    /// The hash of each file as the hub last sent it, and as it was last put here.
    sent: BTreeMap<String, String>,
    placed: BTreeMap<String, String>,
}

impl Received {
    pub fn load(home: &Home) -> Self {
        super::read_json(&home.hub_data().join(RECORD)).ok().flatten().unwrap_or_default()
    }

    /// A file that cannot be written is reported, and costs only itself.
    pub fn take(&mut self, home: &Home, provision: Provision) -> Result<()> {
        provision.settings.save(home)?;
        self.sent.clear();
        let paths: BTreeSet<_> = self.placed.keys().chain(provision.files.keys()).cloned().collect();
        for path in paths {
            if let Err(cause) = self.update(home, &path, provision.files.get(&path)) {
                tracing::warn!("the hub's {path} was not taken: {cause:#}");
            }
        }
        (self.version, self.peers) = (provision.version, provision.peers);
        files::replace_private(&home.hub_data().join(RECORD), &serde_json::to_string(self)?)
    }

    /// Those that are not as the hub sent them.
    pub fn own_files(&self, home: &Home) -> Vec<String> {
        let here = |path: &str| Some(hash(fs::read(locate(home, path)?).ok()?));
        self.sent
            .iter()
            .filter(|(path, sent)| here(path).as_ref() != Some(sent))
            .map(|(path, _)| path.clone())
            .collect()
    }

    fn update(&mut self, home: &Home, path: &str, packed: Option<&Packed>) -> Result<()> {
        let file = locate(home, path).context("it is neither an identity file nor part of a skill")?;
        let new = packed.map(|packed| BASE64_STANDARD.decode(&packed.base64)).transpose()?;
        let old = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read?),
        };
        self.sent.extend(new.as_ref().map(|new| (path.into(), hash(new))));
        let is_untouched = match &old {
            Some(old) => self.placed.get(path) == Some(&hash(old)) || is_starter(old),
            // To delete a skill is to do without it; to delete an identity file is to ask for the hub's.
            None => !self.placed.contains_key(path) || path.starts_with(IDENTITY),
        };
        match new {
            Some(new) if old.as_ref() == Some(&new) => _ = self.placed.insert(path.into(), hash(new)),
            Some(new) if is_untouched => {
                write(&file, &new, packed.is_some_and(|packed| packed.is_program))?;
                self.placed.insert(path.into(), hash(new));
            }
            Some(_) => {}
            None => {
                (is_untouched && old.is_some()).then(|| fs::remove_file(&file)).transpose()?;
                self.placed.remove(path);
            }
        }
        Ok(())
    }
}

fn locate(home: &Home, path: &str) -> Option<PathBuf> {
    let (kind, rest) = path.split_once('/')?;
    let is_inside = Path::new(rest).components().all(|part| matches!(part, Component::Normal(_)));
    let top = match kind {
        IDENTITY => home.root().join(IDENTITY),
        SKILLS => home.body_path(aams::SKILLS),
        _ => return None,
    };
    is_inside.then(|| top.join(rest))
}

fn is_starter(bytes: &[u8]) -> bool {
    crate::home::starter_texts()
        .chain(crate::skills::SHIPPED.map(|(_, text)| text))
        .any(|text| text.as_bytes() == bytes)
}

fn write(file: &Path, bytes: &[u8], #[cfg_attr(not(unix), expect(unused))] is_program: bool) -> Result<()> {
    let (folder, mut builder) = (file.parent().unwrap_or(file), tempfile::Builder::new());
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if is_program { 0o777 } else { 0o666 }));
    let mut draft = builder.tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(file).map(drop)?)
}
