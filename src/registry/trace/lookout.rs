//! Tells what has changed for each job, and listens for file events. Remembers only what saves work.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use super::post::Post;
use crate::identity::{Agenda, Task};
use crate::journal::{self, JobRef};
use crate::protocol::effect::Snapshot;
use crate::protocol::{AgendaId, Problem};
use crate::registry::{Present, Registry};
use crate::world::files::{Watcher, Watchers};

pub struct Look<'a> {
    pub present: &'a Present,
    pub agenda: &'a Agenda,
    pub id: AgendaId,
    pub task: Option<&'a Task>,
    /// How long a change must have been still.
    pub settle: Duration,
    /// A backlog is being worked off, so the next few changes will do.
    pub next_few: bool,
    /// The trace may be moved past changes that are not worth a run.
    pub may_write: bool,
}

impl Look<'_> {
    pub(super) fn job(&self) -> JobRef<'_> {
        JobRef { agenda: self.id, key: self.task.map_or("", |task| &task.key) }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct News {
    pub changed: Vec<Changed>,
    /// How long until what is still changing may have settled.
    pub settling: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Changed {
    pub path: String,
    pub now: Snapshot,
    pub watched: bool,
    /// How many agendas woke each other to cause it; 0 if it came from outside.
    pub hop: u32,
}

#[derive(Default)]
pub struct Lookout {
    posts: HashMap<(AgendaId, String), Post>,
    watcher: Option<Watcher>,
}

impl Lookout {
    /// Calls `on_change` when something happens near a path that matters.
    pub fn listen(&mut self, watchers: &Watchers, on_change: impl Fn() + Send + Sync + 'static) {
        let watcher = watchers.watcher(on_change);
        self.watcher = watcher
            .inspect_err(|error| tracing::warn!("no file events, so changes wait for the heartbeat: {error}"))
            .ok();
    }

    pub fn retain(&mut self, keep: impl Fn(AgendaId, &str) -> bool) {
        self.posts.retain(|(agenda, job), _| keep(*agenda, job));
    }

    /// Listens to the folders of the last looks and to `also`. True if one is new, and so worth another look.
    pub fn follow(&mut self, also: &[PathBuf]) -> bool {
        let folders: HashSet<_> = self.posts.values().flat_map(|post| &post.folders).chain(also).collect();
        self.watcher.as_mut().is_some_and(|watcher| watcher.follow(folders.into_iter().map(PathBuf::as_path)))
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.posts.values().flat_map(Post::problems)
    }

    /// The paths that the agenda's instruction depended on at the last look, beside those under `watch`.
    pub fn inputs(&self, agenda: AgendaId) -> &[String] {
        self.posts.get(&(agenda, String::new())).map_or(&[], |post| &post.inputs)
    }

    /// How many files all the traces hold.
    pub fn watched(&self) -> usize {
        self.posts.values().map(|post| post.inputs.len() + post.watched).sum()
    }

    pub fn look(&mut self, registry: &Registry, look: &Look<'_>) -> journal::Result<News> {
        let post = self.posts.entry((look.id, look.job().key.into())).or_insert_with(|| Post::new(look));
        post.look(registry, look)
    }
}
