//! The index's folder: opened, checked, rebuilt and written by one process at a time.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::{IndexSettings, IndexWriter, Term};

use super::schema::{self, Source};
use super::snapshot::Snapshot;
use super::words::Analyser;
use crate::home::files::{Stamp, sweep};

const WRITER_BYTES: usize = 30_000_000;

pub struct Index {
    folder: PathBuf,
    /// The folder's fingerprint when it was last found sound.
    sound: Mutex<Option<i64>>,
    open: Mutex<Option<Arc<Snapshot>>>,
}

/// The sole right to change an index, among threads and processes.
pub struct Turn<'a> {
    index: &'a Index,
    _lock: File,
}

impl Index {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, sound: Mutex::default(), open: Mutex::default() }
    }

    /// Differs after any change to the folder. Reading a mapped file that was cut short would kill the process.
    pub fn fingerprint(&self) -> i64 {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let files = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
        files.flat_map(|file| file.metadata()).fold(0, |sum, meta| sum ^ Stamp::from_metadata(&meta).number())
    }

    /// The open snapshot, if the folder is still as it was.
    pub fn current(&self) -> Option<Arc<Snapshot>> {
        let open = self.open.lock().clone();
        open.filter(|open| open.fingerprint == self.fingerprint())
    }

    /// Whatever can be read at once, unchecked and without a turn.
    pub fn glance(&self) -> Option<Arc<Snapshot>> {
        self.current().or_else(|| guarded(|| self.read()).ok())
    }

    /// Unmaps the files.
    pub fn rest(&self) {
        self.open.lock().take();
    }

    fn read(&self) -> Result<Arc<Snapshot>> {
        let fingerprint = self.fingerprint();
        Ok(Arc::new(Snapshot::open(&tantivy::Index::open_in_dir(&self.folder)?, fingerprint)?))
    }

    pub fn turn(&self) -> Result<Turn<'_>> {
        let lock = || {
            fs::create_dir_all(self.folder.parent().unwrap_or(&self.folder))?;
            let lock = File::create(self.folder.with_extension("lock"))?;
            lock.lock().map(|()| lock)
        };
        Ok(Turn { index: self, _lock: lock().with_context(|| self.unwritable())? })
    }

    fn unwritable(&self) -> String {
        format!("cannot write the search index in {}", self.folder.display())
    }
}

impl Turn<'_> {
    /// Starts from nothing if the index is lost, damaged or another version's.
    pub fn open(&self) -> Result<Arc<Snapshot>> {
        let index = self.index;
        if let Some(current) = index.current() {
            return Ok(current);
        }
        let checked = guarded(|| {
            if *index.sound.lock() != Some(index.fingerprint()) {
                let damaged = tantivy::Index::open_in_dir(&index.folder)?.validate_checksum()?;
                ensure!(damaged.is_empty(), "{} of its files are damaged", damaged.len());
            }
            self.adopt()
        });
        checked.or_else(|cause| {
            if index.folder.exists() {
                tracing::warn!("rebuilding {}: {cause:#}", index.folder.display());
            }
            self.clear()
        })
    }

    pub fn clear(&self) -> Result<Arc<Snapshot>> {
        let folder = &self.index.folder;
        let clear = || {
            self.index.rest();
            match fs::remove_dir_all(folder) {
                Err(error) if error.kind() == ErrorKind::NotADirectory => fs::remove_file(folder)?,
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => {}
            }
            fs::create_dir_all(folder)?;
            // Each hit costs the unpacking of one block.
            let settings = IndexSettings {
                docstore_blocksize: 4096,
                docstore_compress_dedicated_thread: false,
                ..IndexSettings::default()
            };
            tantivy::Index::builder().schema(schema::schema()).settings(settings).create_in_dir(folder)?;
            self.adopt()
        };
        clear().with_context(|| self.index.unwritable())
    }

    fn adopt(&self) -> Result<Arc<Snapshot>> {
        let snapshot = self.index.read()?;
        *self.index.sound.lock() = Some(snapshot.fingerprint);
        Ok(self.index.open.lock().insert(snapshot).clone())
    }

    /// Drops the sources that are `gone`, and puts each of `sources` in the place of its old self.
    pub fn write(&self, gone: &[String], sources: impl Iterator<Item = Result<Source>>) -> Result<Arc<Snapshot>> {
        // tantivy's own name for the next version of its list of files.
        sweep(&self.index.folder, ".tmp");
        let write = || {
            // One thread, so that a source's passages stay next to each other.
            let options = IndexWriterOptions::builder().num_worker_threads(1).num_merge_threads(1);
            let options = options.memory_budget_per_thread(WRITER_BYTES).build();
            let mut writer: IndexWriter =
                tantivy::Index::open_in_dir(&self.index.folder)?.writer_with_options(options)?;
            let mut merging = LogMergePolicy::default();
            merging.set_del_docs_ratio_before_merge(0.2);
            writer.set_merge_policy(Box::new(merging));
            for path in gone {
                writer.delete_term(Term::from_field_text(schema::PATH, path));
            }
            let (mut analyser, began, mut save_at) = (Analyser::default(), Instant::now(), Duration::from_secs(1));
            for source in sources {
                let source = source?;
                writer.delete_term(Term::from_field_text(schema::PATH, &source.card.path));
                source.documents(&mut analyser).try_for_each(|document| writer.add_document(document).map(drop))?;
                // A process that ends half-way leaves most of its work to the next.
                if began.elapsed() > save_at {
                    writer.commit()?;
                    save_at = began.elapsed() * 2;
                }
            }
            writer.commit()?;
            writer.wait_merging_threads()?;
            self.adopt()
        };
        write().with_context(|| self.index.unwritable())
    }
}

/// tantivy trusts its files, and may panic on damaged ones.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the search index is damaged")))
}
