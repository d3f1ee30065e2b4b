//! Search by meaning: one embedding model, the filling of its vectors, and the query's nearest passages.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chrono::TimeDelta;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::vectors::Vectors;
use super::{Memory, Terms, schema};
use crate::home::settings::Embeddings;
use crate::llm::embeddings::Embedder;
use crate::protocol::chat::Usage;
use crate::protocol::memory::Filled;
use crate::protocol::run::Outcome;

const USUAL_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// How long search goes by words alone after the model failed or was missing.
const PAUSE: Duration = Duration::from_secs(300);
/// How many passages are looked up at once.
const PAGE: usize = 64;

pub struct Meaning {
    terms: Terms,
    embedder: Embedder,
    pub vectors: Vectors,
    filling: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The index with this fingerprint has all its vectors.
    complete: Option<i64>,
    paused_until: Option<Instant>,
    /// Distinct passages, and those of them without a vector.
    total: usize,
    missing: usize,
}

impl Meaning {
    /// None if it is switched off.
    pub fn new(memory: &Memory, terms: &Terms) -> Result<Option<Self>> {
        let (settings, setup) = (&terms.config.settings, &memory.setup);
        let local = |model: &str| Embedder::local(model, setup.embedder.clone());
        let embedder = match &settings.memory.embeddings {
            Embeddings::Auto if cfg!(feature = "embedded") => local(USUAL_MODEL),
            Embeddings::Auto | Embeddings::Off => return Ok(None),
            Embeddings::Local(model) if model.starts_with("./") => local(&setup.home.expand(model).to_string_lossy()),
            Embeddings::Local(model) => local(model),
            Embeddings::Server(model) => Embedder::on_server(model, &settings.llm, &terms.keys, &terms.redactor),
        };
        let embedder = embedder.context("memory.embeddings")?;
        let folder = setup.home.data().join(format!("index/vectors-{:016x}", schema::key(&embedder.model)));
        let (terms, vectors) = (terms.clone(), Vectors::new(folder));
        Ok(Some(Self { terms, embedder, vectors, filling: Default::default(), state: Mutex::default() }))
    }

    fn is_paused(&self) -> bool {
        self.state.lock().paused_until.is_some_and(|until| Instant::now() < until)
    }

    /// The owner named the model, and so asked for its download and wants to hear of its failure.
    pub fn is_named(&self) -> bool {
        self.terms.config.settings.memory.embeddings != Embeddings::Auto
    }

    pub fn progress(&self, problem: Option<String>) -> Filled {
        let State { total, missing, .. } = *self.state.lock();
        Filled { model: self.embedder.model.clone(), done: total - missing, total, problem }
    }
}

impl Memory {
    async fn embed(&self, meaning: &Meaning, texts: Vec<String>, may_download: bool) -> Result<Option<Vec<Vec<f32>>>> {
        let embedded = meaning.embedder.embed(texts, may_download).await;
        meaning.state.lock().paused_until = (!matches!(embedded, Ok(Some(_)))).then(|| Instant::now() + PAUSE);
        let Some(embedded) = embedded? else { return Ok(None) };
        if embedded.tokens > 0 {
            let (usage, now) = (Usage { input: embedded.tokens, ..Usage::default() }, self.setup.clock.now());
            self.setup.journal.write(|db| db.spend(None, "embed", &meaning.embedder.model, usage, None, now))?;
        }
        Ok(Some(embedded.vectors))
    }

    /// The query's vector, if there are others to compare it with and it comes at once.
    pub(super) async fn sense(self: &Arc<Self>, meaning: &Arc<Meaning>, query: &str) -> Option<Vec<f32>> {
        if meaning.is_paused() || meaning.vectors.count() == 0 {
            return None;
        }
        let texts = vec![meaning.terms.redactor.text(query).into()];
        let (memory, meaning) = (self.clone(), meaning.clone());
        // A task of its own, so that a model that is still loading is ready for the next search.
        let asking =
            tokio::spawn(async move { memory.embed(&meaning, texts, meaning.is_named()).await.inspect_err(warn) });
        // A command has to start the model each time, and has no next search.
        let patience = Duration::from_millis(if self.setup.is_resident { 250 } else { 1500 });
        tokio::time::timeout(patience, asking).await.ok()?.ok()?.ok()??.pop()
    }

    /// Starts filling, unless the index with this fingerprint needs none or it is under way.
    pub(super) fn fill_later(self: &Arc<Self>, meaning: Arc<Meaning>, fingerprint: i64) {
        if self.setup.is_resident && !meaning.is_paused() && meaning.state.lock().complete != Some(fingerprint) {
            let memory = self.clone();
            tokio::spawn(async move {
                if meaning.filling.try_lock().is_ok() {
                    _ = memory.fill(&meaning, false).await.inspect_err(warn);
                }
            });
        }
    }

    /// Gives each passage that has no vector one. `asked` is true for the owner's `reindex`.
    pub(super) async fn fill(self: &Arc<Self>, meaning: &Arc<Meaning>, asked: bool) -> Result<()> {
        let _sole = meaning.filling.lock().await;
        let is_unproven = !asked && !meaning.is_named() && meaning.vectors.count() == 0;
        if is_unproven && self.embed(meaning, Vec::new(), false).await?.is_none() {
            return Ok(());
        }
        let (fingerprint, missing) = self.survey(meaning, asked).await?;
        if asked && meaning.embedder.is_local() {
            // Queries need the model even when no passage does.
            self.embed(meaning, Vec::new(), true).await?;
        }
        let mut meter = Meter::new(&meaning.embedder.model, missing.len());
        for page in missing.chunks(PAGE) {
            let keys = page.to_vec();
            let texts = self.work(&meaning.terms.redactor, move |memory, redactor| {
                let snapshot = memory.files.refresh(false, redactor)?;
                let text = |key| Ok(snapshot.text(key)?.map(|text| (key, redactor.text(&text).into_owned())));
                keys.into_iter().map(text).filter_map(Result::transpose).collect::<Result<Vec<_>>>()
            });
            let texts = texts.await?;
            meaning.state.lock().missing -= page.len() - texts.len();
            for batch in texts.chunks(meaning.embedder.batch()) {
                if !self.await_turn(meaning).await? {
                    return Ok(());
                }
                let (keys, texts): (Vec<_>, _) = batch.iter().cloned().unzip();
                let Some(vectors) = self.embed(meaning, texts, meaning.is_named()).await? else { return Ok(()) };
                meaning.vectors.add(&keys, &vectors).context("cannot store the vectors in data/index")?;
                meaning.state.lock().missing -= keys.len();
                meter.advance(keys.len());
            }
        }
        meaning.state.lock().complete = Some(fingerprint);
        Ok(())
    }

    /// The index's fingerprint and the keys without a vector. Vectors of passages that are gone are dropped here.
    async fn survey(self: &Arc<Self>, meaning: &Arc<Meaning>, tidy: bool) -> Result<(i64, Vec<u64>)> {
        let own = meaning.clone();
        let survey = move |memory: &Self, redactor: &_| {
            let snapshot = memory.files.refresh(false, redactor)?;
            let mut keys = snapshot.keys()?;
            if tidy || own.vectors.count() > 2 * keys.len() + 100 {
                own.vectors.retain(&keys)?;
            }
            let (total, stored) = (keys.len(), own.vectors.keys()?);
            keys.retain(|key| stored.binary_search(key).is_err());
            let mut state = own.state.lock();
            (state.total, state.missing) = (total, keys.len());
            Ok((snapshot.fingerprint, keys))
        };
        self.work(&meaning.terms.redactor, survey).await
    }

    /// Runs go first, for the processor and for the budget. False once the settings have changed.
    async fn await_turn(&self, meaning: &Arc<Meaning>) -> Result<bool> {
        let journal = &self.setup.journal;
        let is_running = || journal.read(|db| Ok(db.open_runs()?.iter().any(|run| run.outcome == Outcome::Running)));
        while self.setup.is_resident && is_running()? {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        if !meaning.embedder.is_local() {
            let spent = journal.read(|db| db.spent_since(self.setup.clock.now() - TimeDelta::days(1)))?;
            let is_left = spent.values().map(|spent| spent.tokens).sum::<u64>()
                < meaning.terms.config.settings.budget.tokens_per_day / 2;
            ensure!(is_left, "half of budget.tokens_per_day is used, and the rest is kept for runs");
        }
        Ok(self.meaning.lock().as_ref().and_then(|(_, now)| now.as_ref()).is_some_and(|now| Arc::ptr_eq(now, meaning)))
    }
}

pub fn warn(cause: &anyhow::Error) {
    tracing::warn!("search goes by words where it cannot by meaning: {cause:#}");
}

/// A bar on a terminal; elsewhere a log line for each fifth of a long job.
struct Meter<'a> {
    model: &'a str,
    total: usize,
    done: usize,
    bar: ProgressBar,
}

impl<'a> Meter<'a> {
    fn new(model: &'a str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} passages embedded, {eta} left")
            .expect("the template is well formed");
        let bar = if total > PAGE { ProgressBar::new(total as u64) } else { ProgressBar::hidden() };
        Self { model, total, done: 0, bar: bar.with_style(style).with_finish(ProgressFinish::AndClear) }
    }

    fn advance(&mut self, count: usize) {
        let (before, Self { model, total, .. }) = (self.done, &*self);
        let done = before + count;
        self.bar.inc(count as u64);
        if *total > PAGE && self.bar.is_hidden() && (before == 0 || done * 5 / total > before * 5 / total) {
            tracing::info!("{done} of {total} new passages are embedded with {model}");
        }
        self.done = done;
    }
}
