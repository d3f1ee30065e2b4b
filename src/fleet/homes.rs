//! The homes under `agents/`: found, made, put aside and brought back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use chrono::NaiveDateTime;
use futures_util::{StreamExt, stream};

use super::local::Local;
use super::{Hub, OPENING, check_name, templates};
use crate::agent;
use crate::home::Home;
use crate::protocol::fleet::{Deleted, Template};
use crate::protocol::text::preview;
use crate::protocol::view::Failure;

const DELETED: &str = ".deleted";
/// Follows the name of a deleted agent's folder, after a dot.
const STAMP: &str = "%Y%m%d-%H%M%S%3f";

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// Each agent keeps five files open, and the usual soft limit is 1,024.
fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // macOS reports no hard limit, and may refuse more than the second of these.
        for wanted in [65_536, 10_240].map(|wanted| limit.maximum.map_or(wanted, |most| most.min(wanted))) {
            let is_enough = limit.current.is_none_or(|current| current >= wanted);
            if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok() {
                return;
            }
        }
    }
}

/// Under a hidden name first, so that no half-made home is ever taken for an agent.
fn make(hub: &Home, name: &str, template: &Template) -> anyhow::Result<()> {
    let folder = hub.members();
    let draft = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
    let draft = draft.with_context(|| format!("cannot write in {}", folder.display()))?;
    let home = hub.member(&draft.path().file_name().unwrap_or_default().to_string_lossy());
    agent::init(&home)?;
    templates::apply(template, &home, name)?;
    let place = folder.join(name);
    fs::rename(draft.path(), &place).with_context(|| format!("cannot make {}", place.display()))
}

impl Hub {
    /// Takes up the homes that have appeared, and lets go of those that are gone.
    pub(super) fn discover(self: &Arc<Self>) {
        let (folder, mut members) = (self.agent.home().members(), self.members.lock());
        if self.closing.is_cancelled() {
            return;
        }
        let gone: Vec<_> = members.local.extract_if(|_, local| !local.home.root().is_dir()).collect();
        for (key, local) in gone {
            members.all.remove(&key);
            tokio::spawn(local.retire());
        }
        let is_home =
            |name: &str| ["identity", crate::journal::FILE].iter().any(|part| folder.join(name).join(part).exists());
        let mut found = Vec::new();
        for name in entries(&folder) {
            let key = name.to_lowercase();
            if !members.all.contains_key(&key) && check_name(&name).is_ok() && is_home(&name) {
                let local = Local::new(self, name);
                members.all.insert(key.clone(), local.clone());
                members.local.insert(key, local.clone());
                found.push(local);
            }
        }
        if found.is_empty() {
            return;
        }
        allow_many_files();
        self.share_memory();
        if self.agent.is_daemon() {
            self.changed();
            tokio::spawn(
                stream::iter(found).for_each_concurrent(OPENING, |local| async move { _ = local.wake().await }),
            );
        }
    }

    pub(super) fn readiness(&self) -> &'static str {
        if self.agent.is_daemon() { "is running" } else { "starts with the hub, by `mantisclaw run`" }
    }

    pub(super) async fn spawn(self: &Arc<Self>, name: &str, template: Option<&str>) -> Result<String, Failure> {
        let template = template.filter(|name| !name.is_empty()).map(|name| self.read_template(name)).transpose()?;
        let _moving = self.moving.lock().await;
        self.check_free(name)?;
        let (home, own) = (self.agent.home().clone(), name.to_owned());
        let made = tokio::task::spawn_blocking(move || make(&home, &own, &template.unwrap_or_default()));
        made.await.map_err(Failure::new)?.map_err(Failure::new)?;
        self.take_up(name).await?;
        Ok(format!("{name} {}. Its identity is in agents/{name}/identity/.", self.readiness()))
    }

    async fn take_up(self: &Arc<Self>, name: &str) -> Result<(), Failure> {
        self.discover();
        let local = self.members.lock().local.get(&name.to_lowercase()).cloned();
        match local.filter(|_| self.agent.is_daemon()) {
            Some(local) => local.wake().await.map(drop),
            None => Ok(()),
        }
    }

    fn bin(&self) -> PathBuf {
        self.agent.home().members().join(DELETED)
    }

    /// For a home that is closed.
    pub(super) fn discard(&self, name: &str) -> Result<String, Failure> {
        let (home, folder) = (self.agent.home().member(name), format!("{name}.{}", self.agent.now().format(STAMP)));
        if home.daemon_running() {
            return Err(Failure::new(format!("{name} has a daemon of its own. Stop that first")));
        }
        fs::create_dir_all(self.bin())
            .and_then(|()| fs::rename(home.root(), self.bin().join(&folder)))
            .map_err(|error| Failure::new(format!("cannot move agents/{name} to agents/{DELETED}/: {error}")))?;
        Ok(format!("{name} is now in agents/{DELETED}/{folder}. `mantisclaw fleet restore {name}` brings it back."))
    }

    pub(super) fn deleted(&self) -> Vec<Deleted> {
        let read = |folder: String| {
            let (name, stamp) = folder.split_once('.')?;
            let at = NaiveDateTime::parse_from_str(stamp, STAMP).ok()?.and_utc();
            Some(Deleted { name: name.into(), at, folder })
        };
        let mut all: Vec<_> = entries(&self.bin()).filter_map(read).collect();
        all.sort_by_key(|deleted| std::cmp::Reverse(deleted.at));
        all
    }

    pub(super) async fn restore(self: &Arc<Self>, wanted: &str) -> Result<String, Failure> {
        let _moving = self.moving.lock().await;
        let meant = |deleted: &Deleted| deleted.name.eq_ignore_ascii_case(wanted) || deleted.folder == wanted;
        let Some(Deleted { name, folder, .. }) = self.deleted().into_iter().find(meant) else {
            let wanted = preview(wanted, 60);
            return Err(Failure::wrong_call(format!(
                "no \"{wanted}\" was deleted; `mantisclaw fleet deleted` shows who was"
            )));
        };
        self.check_free(&name)?;
        fs::rename(self.bin().join(&folder), self.agent.home().members().join(&name))
            .map_err(|error| Failure::new(format!("cannot move agents/{DELETED}/{folder} back: {error}")))?;
        self.take_up(&name).await?;
        Ok(format!("{name} is back, without its permissions toward other agents."))
    }
}
