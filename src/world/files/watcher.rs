//! File events. They are only a reason to look, so one that is lost costs a heartbeat and never the work.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use notify::{Config, Event, EventKindMask, PathOp, RecommendedWatcher, Watcher as _};
use parking_lot::Mutex;

type Bell = Arc<dyn Fn() + Send + Sync>;
type Bells = Mutex<HashMap<PathBuf, Vec<Bell>>>;

/// One source of events for all the watchers of a process: Linux usually allows a user only 128, and each has a thread.
#[derive(Clone, Default)]
pub struct Watchers {
    /// Held while watches change. That waits for the source's thread, which takes only `bells`.
    source: Arc<Mutex<Option<RecommendedWatcher>>>,
    bells: Arc<Bells>,
}

/// Watches single folders, not trees: a big workspace costs only as much as the agendas depend on.
pub struct Watcher {
    all: Watchers,
    bell: Bell,
    /// Each with the time of its making, since a folder made anew under an old name needs a new watch.
    folders: HashMap<PathBuf, Option<SystemTime>>,
}

/// For those who watch the event's paths or their folders; for all, if events were lost.
fn ring(bells: &Bells, event: notify::Result<Event>) {
    let (bells, paths) = (bells.lock(), event.map(|event| event.paths).unwrap_or_default());
    let near = paths.iter().flat_map(|path| path.ancestors().take(2)).filter_map(|folder| bells.get(folder));
    let lost = paths.is_empty().then(|| bells.values()).into_iter().flatten();
    near.chain(lost).flatten().for_each(|bell| bell());
}

impl Watchers {
    pub fn watcher(&self, on_change: impl Fn() + Send + Sync + 'static) -> notify::Result<Watcher> {
        let (mut source, bells) = (self.source.lock(), self.bells.clone());
        if source.is_none() {
            // Reads are left out, or each look would cause the next.
            let config = Config::default().with_event_kinds(EventKindMask::CORE);
            *source = Some(RecommendedWatcher::new(move |event| ring(&bells, event), config)?);
        }
        Ok(Watcher { all: self.clone(), bell: Arc::new(on_change), folders: HashMap::new() })
    }
}

impl Watcher {
    /// Watches exactly these folders, or for one that is missing, its nearest parent.
    /// True if a watch was added: what happened just before that raised no event.
    pub fn follow<'a>(&mut self, wanted: impl Iterator<Item = &'a Path>) -> bool {
        let existing = |folder: &Path| {
            let meta = folder.metadata().ok().filter(std::fs::Metadata::is_dir)?;
            Some((folder.to_owned(), meta.created().ok()))
        };
        let wanted: HashMap<_, _> = wanted.filter_map(|folder| folder.ancestors().find_map(existing)).collect();
        if wanted == self.folders {
            return false;
        }
        let (mut source, mut bells, mut changes) = (self.all.source.lock(), self.all.bells.lock(), Vec::new());
        for (old, _) in self.folders.iter().filter(|(old, made)| wanted.get(*old) != Some(made)) {
            let others = bells.entry(old.clone()).or_default();
            others.retain(|bell| !Arc::ptr_eq(bell, &self.bell));
            if others.is_empty() {
                bells.remove(old);
                changes.push(PathOp::unwatch(old));
            }
        }
        let removals = changes.len();
        for (new, _) in wanted.iter().filter(|(new, made)| self.folders.get(*new) != Some(made)) {
            bells.entry(new.clone()).or_default().push(self.bell.clone());
            changes.push(PathOp::watch_non_recursive(new));
        }
        drop(bells);
        let added = changes.len() > removals;
        self.folders = wanted;
        while let Some(source) = source.as_mut().filter(|_| !changes.is_empty())
            && let Err(failure) = source.update_paths(changes)
        {
            if let Some(PathOp::Watch(..)) = failure.origin {
                tracing::warn!("no file events, so changes wait for the heartbeat: {}", failure.source);
            }
            changes = failure.remaining;
        }
        added
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.follow(std::iter::empty());
    }
}
