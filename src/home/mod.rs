//! The folder that one agent lives in: its paths, settings, secrets and identity files.

mod channels;
mod config;
pub mod files;
mod hub;
pub mod identity;
mod keys;
pub mod layer;
mod lock;
pub mod mcp;
pub mod plugins;
mod pushed;
mod secrets;
pub mod settings;
pub mod signins;
mod starter;
mod switch;
#[cfg(test)]
mod tests;
mod values;
mod vendors;
pub mod voice;

use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};

pub use config::{Config, ConfigStore, system_zone};
pub use hub::MEMBERS;
pub use layer::{line_of, parse as parse_yaml};
pub use lock::{Door, Lock};
pub use pushed::Pushed;
pub use secrets::{parse_dotenv, random_key, sounds_secret};
pub use settings::Settings;
pub use starter::{STARTER_BASE, starter_texts};
pub use values::backend;

use crate::protocol::aams::{self, Layout, MANIFEST};
use crate::protocol::text::decode;
use crate::protocol::{Env, Problem};

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
    /// What `~` stands for.
    user: Option<PathBuf>,
    /// Read once, so that the body does not move under a session.
    layout: Arc<Layout>,
}

impl Home {
    /// `dir`, else the profile, else `MANTISCLAW_HOME`, else `cwd` if it is a home, else `~/.mantisclaw`.
    pub fn locate(dir: Option<&Path>, profile: Option<&str>, env: &Env, cwd: &Path) -> anyhow::Result<Self> {
        let user = || user_folder(env).context("HOME is not set, so ~ is unknown. Give a full path with --home.");
        let named = env.get("MANTISCLAW_HOME").filter(|dir| !dir.is_empty()).map(Path::new);
        let root = match (dir, profile, named) {
            (Some(dir), ..) | (None, None, Some(dir)) => match dir.strip_prefix("~") {
                Ok(rest) => user()?.join(rest),
                Err(_) => dir.to_owned(),
            },
            (None, Some(name), _) => {
                let plain = name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
                ensure!(
                    plain && name.starts_with(char::is_alphanumeric),
                    "{name:?} is not a profile name. Use letters, digits, - and _, or give a folder with --home."
                );
                user()?.join(".mantisclaw").join("profiles").join(name)
            }
            (None, None, None) if cwd.join("identity").is_dir() => cwd.to_owned(),
            (None, None, None) => user()?.join(".mantisclaw"),
        };
        Ok(Self::at(path::absolute(cwd.join(root))?.components().collect(), env))
    }

    pub fn at(root: PathBuf, env: &Env) -> Self {
        Self { layout: Arc::new(manifest(&root).0), root, user: user_folder(env) }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Of the file as it is now.
    pub fn manifest_problems(&self) -> Vec<Problem> {
        manifest(&self.root).1
    }

    /// Where a part of the body is, given its usual path.
    pub fn body_path(&self, usual: &str) -> PathBuf {
        self.workspace().join(self.layout.locate(usual))
    }

    /// A path in the workspace as the owner knows it: from the home.
    pub fn shown(&self, key: &str) -> String {
        let path = self.workspace().join(key);
        path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy().replace('\\', "/")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    pub fn exists(&self) -> bool {
        self.root.join("identity").is_dir()
    }

    /// `WORKSPACE/`, or the root itself for an AAMS repository that has `WORKING/` only there.
    pub fn workspace(&self) -> PathBuf {
        let (usual, body) = (self.root.join("WORKSPACE"), self.layout.locate(aams::ROOT));
        if !usual.join(&body).is_dir() && self.root.join(&body).is_dir() { self.root.clone() } else { usual }
    }

    /// Makes a path from the settings absolute.
    pub fn expand(&self, path: &str) -> PathBuf {
        let path = Path::new(path);
        let path = path.strip_prefix(".").unwrap_or(path);
        let full = match (path.strip_prefix("~"), &self.user, path.strip_prefix("WORKSPACE")) {
            (Ok(rest), Some(user), _) => user.join(rest),
            (.., Ok(rest)) => self.workspace().join(rest),
            _ => self.root.join(path),
        };
        full.components().collect()
    }

    /// `data/`, made if it is missing and closed to other users.
    fn private_data(&self) -> anyhow::Result<PathBuf> {
        let data = self.data();
        fs::create_dir_all(&data).with_context(|| format!("cannot create {}", data.display()))?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            // A mounted volume may refuse the change, and still be a good place to work.
            if let Err(error) = fs::set_permissions(&data, fs::Permissions::from_mode(0o700)) {
                tracing::warn!("cannot close {} to other users: {error}", data.display());
            }
        }
        Ok(data)
    }
}

fn manifest(root: &Path) -> (Layout, Vec<Problem>) {
    match files::read_bytes(&root.join(MANIFEST)) {
        Ok(bytes) => bytes.map(|bytes| Layout::parse(&decode(&bytes).0)).unwrap_or_default(),
        Err(cause) => (Layout::default(), vec![Problem::new(MANIFEST, None, cause)]),
    }
}

fn user_folder(env: &Env) -> Option<PathBuf> {
    ["HOME", "USERPROFILE"].iter().filter_map(|name| env.get(*name)).find(|dir| !dir.is_empty()).map(PathBuf::from)
}
