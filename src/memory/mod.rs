//! Long-term memory: search over the workspace's text, and over past conversations and runs.
//!
//! The files and the journal are the truth, and all that is kept here can be made again from them.

mod chats;
mod context;
mod events;
mod files;
mod filled;
mod index;
mod meaning;
mod passage;
mod rank;
mod relevance;
mod schema;
mod snapshot;
mod vectors;
mod words;
mod workspace;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::task::{AbortHandle, spawn_blocking};

pub use self::context::Need;
pub use self::vectors::Vectors;

use self::chats::Chats;
use self::files::Files;
use self::index::guarded;
use self::meaning::Meaning;
use self::rank::Scores;
use self::snapshot::Snapshot;
use crate::home::{Config, Home};
use crate::journal::Journal;
use crate::protocol::memory::{Hit, Indexed, LONGEST_QUERY, Skipped};
use crate::protocol::{Clock, Redactor};
use crate::world::child::Supervisor;

/// How long the index stays mapped after its last use.
const REST: Duration = Duration::from_secs(5);
/// How long the daemon lets `reindex` wait for vectors, before it answers and goes on in the background.
const REINDEX_WAIT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Setup {
    pub home: Home,
    pub journal: Arc<Journal>,
    pub clock: Arc<dyn Clock>,
    pub embedder: Arc<Supervisor>,
    /// The process outlives the command at hand, so work can go on in the background.
    pub is_resident: bool,
}

/// The settings and secrets in force.
#[derive(Clone)]
pub struct Terms {
    pub config: Arc<Config>,
    pub keys: Vec<String>,
    pub redactor: Redactor,
}

pub struct Memory {
    setup: Setup,
    files: Files,
    chats: Chats,
    /// As these settings have it.
    meaning: Mutex<Option<(Arc<Config>, MaybeMeaning)>>,
    resting: Mutex<Option<AbortHandle>>,
}

type MaybeMeaning = Option<Arc<Meaning>>;

pub struct Search {
    pub text: String,
    pub count: usize,
    pub chats: bool,
    /// Which hits the asker may see.
    pub visible: Box<dyn Fn(&Hit) -> bool + Send>,
}

impl Memory {
    /// Opens nothing.
    pub fn new(setup: Setup) -> Arc<Self> {
        let (files, chats) = (Files::new(&setup.home), Chats::new(&setup.home, setup.journal.clone()));
        Arc::new(Self { setup, files, chats, meaning: Mutex::default(), resting: Mutex::default() })
    }

    pub fn beside(&self, home: Home) -> Arc<Self> {
        Self::new(Setup { home, ..self.setup.clone() })
    }

    pub fn is_resident(&self) -> bool {
        self.setup.is_resident
    }

    /// Waits until the index holds every edit so far, but not for vectors.
    pub async fn search(self: &Arc<Self>, search: Search, terms: &Terms) -> Result<Vec<Hit>> {
        ensure!(search.text.len() <= LONGEST_QUERY, "a query may have {LONGEST_QUERY} bytes at most");
        let stems = words::query(&search.text);
        let meaning = self.meaning(terms).inspect_err(meaning::warn).ok().flatten();
        let meaning = meaning.filter(|_| !search.chats && !stems.is_empty());
        let sense = match &meaning {
            Some(meaning) => self.sense(meaning, &search.text).await.map(|vector| (meaning.clone(), vector)),
            None => None,
        };
        let searching = self.work(&terms.redactor, move |memory, redactor| {
            let near = sense.map(|(meaning, vector)| guarded(|| Ok(meaning.vectors.nearest(&vector)?)));
            let near = near.and_then(|near| near.inspect_err(meaning::warn).ok());
            let attempt = |anew| {
                let snapshot = memory.refresh(search.chats, anew, redactor)?;
                let mut scores = Scores::new(&snapshot, &stems)?;
                near.as_ref().map(|near| scores.fuse(near)).transpose()?;
                Ok((best(&snapshot, &scores, search.count, &search.visible)?, snapshot.fingerprint))
            };
            guarded(|| attempt(false)).or_else(|cause| {
                // Building anew mends damage, but not a full disk, where it would lose the index too.
                if cause.chain().any(is_refused_by_system) { Err(cause) } else { guarded(|| attempt(true)) }
            })
        });
        let (mut hits, fingerprint) = searching.await?;
        if let Some(meaning) = meaning {
            self.fill_later(meaning, fingerprint);
        }
        // A secret may be newer than the index.
        hits.iter_mut().flat_map(|hit| [&mut hit.text, &mut hit.heading]).for_each(|text| terms.redactor.scrub(text));
        Ok(hits)
    }

    /// Builds the indexes anew. Vectors are kept, and those that are missing are made.
    pub async fn reindex(self: &Arc<Self>, terms: &Terms) -> Result<Indexed> {
        let building = self.work(&terms.redactor, |memory, redactor| {
            memory.refresh(true, true, redactor)?;
            let snapshot = memory.refresh(false, true, redactor)?;
            let (read, skipped): (Vec<_>, Vec<_>) =
                snapshot.cards("")?.into_values().partition(|card| card.skipped.is_empty());
            let skipped = skipped.into_iter().map(|card| Skipped { path: card.path, reason: card.skipped }).collect();
            Ok(Indexed { files: read.len(), passages: snapshot.passages, skipped, vectors: None })
        });
        let indexed = building.await?;
        let Some(meaning) = self.meaning(terms)? else { return Ok(indexed) };
        let (memory, own) = (self.clone(), meaning.clone());
        let filling = tokio::spawn(async move { memory.fill(&own, true).await });
        let patience = if self.setup.is_resident { REINDEX_WAIT } else { Duration::MAX };
        let problem = match tokio::time::timeout(patience, filling).await.unwrap_or(Ok(Ok(())))? {
            Err(cause) if meaning.is_named() => {
                return Err(cause.context("the words are indexed, but not their meaning"));
            }
            filled => filled.err().map(|cause| format!("{cause:#}")),
        };
        Ok(Indexed { vectors: Some(meaning.progress(problem)), ..indexed })
    }

    fn meaning(&self, terms: &Terms) -> Result<MaybeMeaning> {
        let mut slot = self.meaning.lock();
        let meaning = match slot.take().filter(|(config, _)| Arc::ptr_eq(config, &terms.config)) {
            Some((_, meaning)) => meaning,
            None => Meaning::new(self, terms)?.map(Arc::new),
        };
        *slot = Some((terms.config.clone(), meaning.clone()));
        Ok(meaning)
    }

    /// Erases the index of conversations, since a deleted one would linger in its files. The next search builds it.
    pub async fn forget_chats(self: &Arc<Self>) -> Result<()> {
        self.work(&Redactor::default(), |memory, _| memory.chats.index.turn()?.clear().map(drop)).await
    }

    fn refresh(&self, chats: bool, anew: bool, redactor: &Redactor) -> Result<Arc<Snapshot>> {
        if chats { self.chats.refresh(anew, redactor) } else { self.files.refresh(anew, redactor) }
    }

    /// Does `work` on a thread that may block, and lets go of the index a while after the last such work.
    fn work<T: Send + 'static, W: FnOnce(&Self, &Redactor) -> Result<T> + Send + 'static>(
        self: &Arc<Self>,
        redactor: &Redactor,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (memory, redactor) = (self.clone(), redactor.clone());
        let task = spawn_blocking(move || {
            let result = work(&memory, &redactor);
            let idle = Arc::downgrade(&memory);
            let rest = tokio::spawn(async move {
                tokio::time::sleep(REST).await;
                idle.upgrade()
                    .iter()
                    .flat_map(|memory| [&memory.files.index, &memory.chats.index])
                    .for_each(|index| index.rest());
            });
            memory.resting.lock().replace(rest.abort_handle()).inspect(|earlier| earlier.abort());
            result
        });
        async { task.await? }
    }
}

fn is_refused_by_system(cause: &(dyn std::error::Error + 'static)) -> bool {
    let inner = match cause.downcast_ref() {
        Some(tantivy::TantivyError::IoError(error)) => Some(&**error),
        _ => cause.downcast_ref::<std::io::Error>(),
    };
    inner.is_some_and(|error| error.raw_os_error().is_some())
}

/// The best `count` hits that are visible.
fn best(snapshot: &Snapshot, scores: &Scores<'_>, count: usize, visible: &dyn Fn(&Hit) -> bool) -> Result<Vec<Hit>> {
    let (mut hits, mut seen) = (Vec::new(), 0);
    while hits.len() < count {
        let top = scores.top(count.max(seen * 8))?;
        if top.len() <= seen {
            break;
        }
        for &(address, score) in &top[seen..] {
            if hits.len() < count {
                hits.extend(Some(snapshot.hit(address, score)?).filter(visible));
            }
        }
        seen = top.len();
    }
    Ok(hits)
}
