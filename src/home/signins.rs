//! The browsers that are signed in, and how far the dashboard may be opened.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;

use crate::home::secrets::{self, DOTENV, TOKEN_VARIABLE};
use crate::home::{Config, Home};
use crate::protocol::Problem;
use crate::protocol::effect::hash;

pub const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// The length from which a secret is taken to be beyond guessing.
pub const STRONG: usize = 24;

const FOLDER: &str = "signins";

impl Home {
    /// A new pass for one browser. It ends with its lifetime, at sign-out, or when `basis` changes: the owner's
    /// token, or the hash of a user's password.
    pub fn sign_in(&self, basis: &str) -> anyhow::Result<String> {
        let (folder, pass) = (self.private_data()?.join(FOLDER), secrets::random_key()?);
        let kept = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        kept.filter(|file| !is_live(file)).for_each(|file| _ = fs::remove_file(file));
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(self.pass_file(basis, &pass), ""));
        written.with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(pass)
    }

    pub fn is_signed_in(&self, basis: &str, pass: &str) -> bool {
        is_live(&self.pass_file(basis, pass))
    }

    pub fn sign_out(&self, basis: &str, pass: &str) {
        _ = fs::remove_file(self.pass_file(basis, pass));
    }

    /// Named by a hash, so that a copy of `data/` holds no pass.
    fn pass_file(&self, basis: &str, pass: &str) -> PathBuf {
        self.data().join(FOLDER).join(hash(format!("{pass}\n{basis}")))
    }
}

fn is_live(file: &Path) -> bool {
    let made = fs::metadata(file).and_then(|meta| meta.modified());
    made.is_ok_and(|made| made.elapsed().unwrap_or_default() < LIFETIME)
}

/// Keeps the dashboard on this machine unless the owner has chosen a strong token.
pub(super) fn confine_dashboard(config: &mut Config) {
    let host = config.settings.dashboard.host;
    if !host.is_loopback() && config.secret(TOKEN_VARIABLE).is_none_or(|token| token.trim().len() < STRONG) {
        let message = format!(
            "dashboard.host is {host}, which needs a token of your own: set {TOKEN_VARIABLE} to {STRONG} or more \
             random characters. Until then the dashboard listens on 127.0.0.1 only."
        );
        config.problems.push(Problem::new(DOTENV, None, message));
        config.settings.dashboard.host = Ipv4Addr::LOCALHOST.into();
    }
}
