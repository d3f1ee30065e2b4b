//! Reading and replacing small text files that a person may be editing at the same moment.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, anyhow, bail, ensure};
use tempfile::NamedTempFile;

use crate::protocol::text;

const LIMIT: usize = 4 << 20;
/// How the name of a file starts until it is complete.
pub const DRAFT: &str = ".mantisclaw-draft-";
const SWAP_TRIES: usize = 20;

/// What one `stat` says of a file. Take it before reading: while later stamps equal it, what was read is current.
///
/// The stamp of a file that has only just changed equals no stamp, not even itself, because a second edit of the
/// same size could still get the same timestamp.
#[derive(Clone, Debug)]
pub struct Stamp {
    facts: Option<Facts>,
    fresh: bool,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self::at(path, SystemTime::now())
    }

    fn at(path: &Path, now: SystemTime) -> Self {
        Self::new(fs::metadata(path).ok().as_ref(), now)
    }

    pub fn from_metadata(meta: &Metadata) -> Self {
        Self::new(Some(meta), SystemTime::now())
    }

    /// All its facts in one number, to be stored.
    pub fn number(&self) -> i64 {
        let facts =
            self.facts.as_ref().map(|f| [f.size.into(), f.modified.as_nanos(), f.changed.as_nanos(), f.inode.into()]);
        let hash = blake3::hash(facts.unwrap_or_default().map(u128::to_le_bytes).as_flattened());
        i64::from_le_bytes(std::array::from_fn(|i| hash.as_bytes()[i]))
    }

    pub fn is_fresh(&self) -> bool {
        self.fresh
    }

    fn new(meta: Option<&Metadata>, now: SystemTime) -> Self {
        let facts = meta.map(Facts::of);
        let now = since_epoch(now);
        // Whole seconds betray a file system such as FAT, which counts in twos. Others follow the kernel's tick.
        let grain = |time: Duration| Duration::from_millis(if time.subsec_nanos() == 0 { 2050 } else { 50 });
        let fresh = facts.iter().flat_map(|f| [f.modified, f.changed]).any(|time| now.abs_diff(time) < grain(time));
        Self { facts, fresh }
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        !self.fresh && !other.fresh && self.facts == other.facts
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Facts {
    size: u64,
    modified: Duration,
    changed: Duration,
    inode: u64,
}

impl Facts {
    fn of(meta: &Metadata) -> Self {
        let modified = meta.modified().map(since_epoch).unwrap_or_default();
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            (Duration::new(meta.ctime().unsigned_abs(), meta.ctime_nsec() as u32), meta.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);
        Self { size: meta.len(), modified, changed, inode }
    }
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The file's text, or none if it is missing. An error holds the line, where there is one, and the cause.
pub fn read_text(path: &Path) -> Result<Option<String>, (Option<usize>, String)> {
    read_bytes(path).map_err(|cause| (None, cause))?.map(|bytes| decode(&bytes)).transpose()
}

pub(super) fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>, String> {
    let mut bytes = Vec::new();
    let read = match fs::metadata(path) {
        // Opening a pipe would wait for ever.
        Ok(meta) if !meta.is_file() => return Err("This is not a regular file. Put a text file in its place.".into()),
        Ok(_) => File::open(path).and_then(|file| file.take(LIMIT as u64 + 1).read_to_end(&mut bytes)),
        Err(error) => Err(error),
    };
    match read {
        Ok(size) if size > LIMIT => Err("The file is larger than 4 MB. Shorten it.".into()),
        Ok(_) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("The file cannot be read: {error}.")),
    }
}

fn decode(bytes: &[u8]) -> Result<String, (Option<usize>, String)> {
    let (text, damaged) = text::decode(bytes);
    match text.find(|c| c == '\0' || (damaged && c == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text.into_owned()),
        Some(at) => {
            let line = 1 + text[..at].replace("\r\n", "\n").matches(['\n', '\r']).count();
            Err((Some(line), "This line is not valid text. Save the file as UTF-8.".into()))
        }
    }
}

/// Replaces the file's text by `edit` of it, starting over if someone else saves meanwhile. A missing file counts
/// as empty. Returns the text before and after.
pub fn swap(path: &Path, edit: impl Fn(&str) -> Result<String, String>) -> anyhow::Result<(String, String)> {
    let shown = path.display();
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let read = || read_bytes(&target).map_err(|cause| anyhow!("{shown}: {cause}"));
    for _ in 0..SWAP_TRIES {
        let original = read()?;
        let bytes = original.as_deref().unwrap_or_default();
        let before = decode(bytes).map_err(|(line, cause)| anyhow!("{shown}:{}: {cause}", line.unwrap_or(1)))?;
        let after = edit(&before).map_err(anyhow::Error::msg)?;
        if after == before {
            return Ok((before, after));
        }
        let bytes = text::encode_like(bytes, &after);
        ensure!(bytes.len() <= LIMIT, "{shown} would grow past 4 MB. Shorten it first.");
        let failed = || format!("cannot write {shown}");
        let access = if original.is_some() { Access::Private } else { Access::Usual };
        let draft = draft(&target, &bytes, access).with_context(failed)?;
        if let Ok(meta) = fs::metadata(&target) {
            draft.as_file().set_permissions(meta.permissions()).with_context(failed)?;
        }
        // Editors take no lock, but our own writers can be kept from meeting between the check and the rename.
        let _turn = File::open(folder_of(&target)).and_then(|folder| folder.lock().map(|()| folder));
        if read()? == original {
            draft.persist(&target).map_err(io::Error::from).with_context(failed)?;
            return Ok((before, after));
        }
    }
    bail!("{shown} keeps changing, so it was left as it is. Try again.")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Usual,
    Private,
}

/// Writes the whole file or nothing, unless something is there already. Returns whether it wrote.
pub(super) fn create(path: &Path, text: &str, access: Access) -> anyhow::Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let write = || -> io::Result<bool> {
        fs::create_dir_all(folder_of(path))?;
        match draft(path, text.as_bytes(), access)?.persist_noclobber(path) {
            Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => Err(refusal.error),
            outcome => Ok(outcome.is_ok()),
        }
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes the whole file, for its owner's eyes only, or leaves the old one.
pub fn replace_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let written = draft(path, text.as_bytes(), Access::Private).and_then(|draft| Ok(draft.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// A finished temporary file beside `path`.
fn draft(path: &Path, bytes: &[u8], access: Access) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT);
    if access == Access::Usual {
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let mut draft = builder.tempfile_in(folder_of(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

/// Removes the files with this `prefix` that a killed process left half-made.
pub fn sweep(folder: &Path, prefix: &str) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        // A young one may belong to a command that is at work just now.
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if file.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) && age() > Some(Duration::from_secs(600))
        {
            _ = fs::remove_file(file.path());
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    fn file(bytes: &[u8]) -> (tempfile::TempDir, std::path::PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("agenda.md");
        fs::write(&path, bytes).unwrap();
        (folder, path)
    }

    #[test]
    fn a_stamp_is_trusted_only_once_the_file_has_been_still() {
        let (_folder, path) = file(b"one");
        let written = fs::metadata(&path).unwrap().modified().unwrap();
        let later = written + Duration::from_secs(60);
        let still = Stamp::at(&path, later);
        assert_ne!(Stamp::at(&path, written), still);
        assert_eq!(Stamp::at(&path, later), still);
        fs::write(&path, "three").unwrap();
        assert_ne!(Stamp::at(&path, later), still);
        fs::remove_file(&path).unwrap();
        assert_ne!(Stamp::of(&path), still);
        assert_eq!(Stamp::of(&path), Stamp::of(&path));
    }

    #[test]
    fn a_draft_that_a_kill_left_behind_is_swept_away_and_one_in_use_is_not() {
        let (folder, path) = file(b"kept");
        let [left, in_use] = [(); 2].map(|()| draft(&path, b"half", Access::Usual).unwrap());
        for old in [left.path(), &path] {
            File::options().write(true).open(old).unwrap().set_modified(UNIX_EPOCH).unwrap();
        }
        sweep(folder.path(), DRAFT);
        assert_eq!([left.path(), in_use.path(), &path].map(Path::exists), [false, true, true]);
    }

    #[test]
    fn what_is_not_a_small_text_file_is_refused_with_the_reason() {
        let (folder, path) = file(b"fine\r\ncaf\xe9\r\n");
        assert_eq!(read_text(&path).unwrap_err().0, Some(2));
        assert!(read_text(folder.path()).unwrap_err().1.contains("regular file"));
        assert_eq!(read_text(&folder.path().join("absent")), Ok(None));
        fs::write(&path, vec![b'x'; LIMIT + 1]).unwrap();
        assert!(read_text(&path).unwrap_err().1.contains("4 MB"));
    }

    #[test]
    fn a_save_during_a_swap_is_not_lost() {
        let (_folder, path) = file(b"[ ] a\n");
        let first = Cell::new(true);
        let texts = swap(&path, |text| {
            if first.replace(false) {
                fs::write(&path, "[ ] a\n[ ] b\n").unwrap();
            }
            Ok(text.replace("[ ] a", "[x] a"))
        });
        assert_eq!(texts.unwrap(), ("[ ] a\n[ ] b\n".into(), "[x] a\n[ ] b\n".into()));
        assert_eq!(swap(&path, |_| Err("no such task".into())).unwrap_err().to_string(), "no such task");
        assert_eq!(fs::read_to_string(&path).unwrap(), "[x] a\n[ ] b\n");
    }

    #[cfg(unix)]
    #[test]
    fn swaps_at_the_same_moment_all_land() {
        let (_folder, path) = file(b"");
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| swap(&path, |text| Ok(format!("{text}x"))).unwrap());
            }
        });
        assert_eq!(fs::read_to_string(&path).unwrap(), "x".repeat(8));
    }

    #[cfg(unix)]
    #[test]
    fn a_swap_keeps_the_encoding_the_permissions_and_a_link() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let (folder, path) = file(b"\xff\xfea\0");
        let link = folder.path().join("link.md");
        symlink(&path, &link).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        swap(&link, |text| Ok(format!("{text}b"))).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&path).unwrap(), b"\xff\xfea\0b\0");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
