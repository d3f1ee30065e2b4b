//! Which paths are within reach, and the one name that each has there.

use std::path::{Component, Path, PathBuf};

use super::{FileError, Place, Result, Stat};
use crate::home::{Home, MEMBERS};
use crate::protocol::aams::Layout;
use crate::protocol::effect::{hash, is_polled};
use crate::world::sandbox::Cell;

/// In the home, and out of reach whatever the allowed paths say.
const SEALED: [&str; 5] = ["identity", "config", "data", ".env", MEMBERS];

#[derive(Clone)]
pub struct Scope {
    home: Home,
    workspace: PathBuf,
    /// Each with whether it is read-only.
    roots: Vec<(PathBuf, bool)>,
    sealed: Vec<PathBuf>,
    /// Where the texts of polled URLs and probes are, if this scope has those.
    polled: Option<PathBuf>,
}

impl Scope {
    /// A scope that reaches nothing yet.
    pub fn new(home: &Home) -> Self {
        let mut sealed: Vec<_> = SEALED.iter().map(|name| real(&home.root().join(name))).collect();
        if let Some((hub, _)) = home.hub() {
            sealed.extend(SEALED.iter().filter(|name| **name != MEMBERS).map(|name| real(&hub.root().join(name))));
        }
        Self { home: home.clone(), workspace: real(&home.workspace()), roots: Vec::new(), sealed, polled: None }
    }

    pub fn layout(&self) -> &Layout {
        self.home.layout()
    }

    pub fn with(mut self, folder: &str, read_only: bool) -> Self {
        self.roots.push((real(&self.home.expand(folder)), read_only));
        self
    }

    /// Also gives a place to each key that [`is_polled`], in a folder of this name under `data/`.
    pub fn with_polled(self, name: &str) -> Self {
        Self { polled: Some(self.home.data().join("polled").join(name)), ..self }
    }

    fn polled(&self, key: &str) -> Option<PathBuf> {
        self.polled.as_ref().filter(|_| is_polled(key)).map(|folder| folder.join(hash(key)))
    }

    /// The folders and files that may be written.
    pub fn writable(&self) -> Vec<Place> {
        self.roots
            .iter()
            .filter(|(_, read_only)| !read_only)
            .filter_map(|(root, _)| self.place(root.to_str()?).ok())
            .collect()
    }

    /// The same reach, for code.
    pub fn cell(&self) -> Cell {
        let roots = |wanted: bool| {
            self.roots.iter().filter(|(_, read_only)| *read_only == wanted).map(|(root, _)| root.clone()).collect()
        };
        let (start_in, home) = (self.workspace.clone(), real(self.home.root()));
        Cell {
            start_in,
            writable: roots(false),
            readable: roots(true),
            sealed: self.sealed.clone(),
            home,
            ..Cell::default()
        }
    }

    /// Follows links, so that what is checked is what would be touched.
    pub fn place(&self, path: &str) -> Result<Place> {
        if let Some((folder, file)) = self.polled.clone().zip(self.polled(path)) {
            return Ok(Place::new(path.into(), folder, file, false));
        }
        let refuse = |why: &str| Err(FileError::Refused(format!("{path} {why}")));
        if path.len() > 4096 || path.contains('\0') {
            return Err(FileError::Refused("that is not a path".into()));
        }
        let absolute = real(&self.mend(path.trim()));
        if self.is_sealed(&absolute) {
            return refuse("belongs to the owner and is out of reach");
        }
        // The innermost folder decides, and read-only wins a tie.
        let holding = self.roots.iter().filter(|(root, _)| absolute.starts_with(root));
        let Some((root, read_only)) = holding.max_by_key(|(root, read_only)| (root.as_os_str().len(), *read_only))
        else {
            return refuse("is outside the workspace. Give a path relative to it, such as notes/todo.md");
        };
        let root = if root.is_file() { root.parent().unwrap_or(root) } else { root };
        Ok(Place::new(self.key(&absolute), root.to_owned(), absolute, *read_only))
    }

    /// A free place in `folder` for a file that someone else has named.
    pub fn new_place(&self, folder: &str, name: &str) -> Result<Place> {
        let name = name
            .rsplit(['/', '\\'])
            .next()
            .unwrap_or_default()
            .replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-");
        let (stem, ending) = name
            .rsplit_once('.')
            .map_or((name.as_str(), String::new()), |(stem, ending)| (stem, format!(".{ending:.10}")));
        let stem = Some(stem.trim_matches('.')).filter(|stem| !stem.is_empty()).unwrap_or("file");
        let marks = [String::new()].into_iter().chain((2..).map(|number| format!("-{number}")));
        let mut paths = marks.map(|mark| format!("{folder}/{stem:.50}{mark}{ending}"));
        self.place(&paths.find(|path| self.stat(path).is_none()).unwrap_or_default())
    }

    /// For moving or deleting, where following a link would hit a file that was not meant.
    pub fn place_itself(&self, path: &str) -> Result<Place> {
        let place = self.place(path)?;
        if self.mend(path.trim()).is_symlink() {
            return Err(FileError::Refused(format!("{path} is a link to {}, and links are left alone", place.key)));
        }
        Ok(place)
    }

    /// Models often put the workspace's own name in front.
    fn mend(&self, path: &str) -> PathBuf {
        if path == "~" || path.starts_with("~/") {
            return self.home.expand(path);
        }
        let bare = path.trim_start_matches("./").trim_start_matches('/');
        let (first, rest) = bare.split_once('/').unwrap_or((bare, ""));
        let is_real = || self.workspace.join(&path[..path.len() - rest.len()]).exists();
        let stray = first.eq_ignore_ascii_case("WORKSPACE") && !is_real();
        self.workspace.join(if stray { rest } else { path })
    }

    fn is_sealed(&self, absolute: &Path) -> bool {
        self.sealed.iter().any(|sealed| absolute.starts_with(sealed))
    }

    fn key(&self, absolute: &Path) -> String {
        match absolute.strip_prefix(&self.workspace).unwrap_or(absolute).to_string_lossy() {
            key if key.is_empty() => ".".into(),
            key if cfg!(windows) => key.replace('\\', "/"),
            key => key.into_owned(),
        }
    }

    pub fn absolute(&self, key: &str) -> PathBuf {
        self.polled(key).unwrap_or_else(|| self.workspace.join(key).components().collect())
    }

    /// One system call and no check of reach: it can tell that nothing changed, and reveals no content.
    pub fn stat(&self, key: &str) -> Option<Stat> {
        Stat::of(&self.polled(key).unwrap_or_else(|| self.workspace.join(key)))
    }

    /// The files and folders in `base`, down to `depth`, where `enter` accepts the name. Links to folders are not followed.
    pub fn walk<'a>(
        &'a self,
        base: &Place,
        depth: usize,
        enter: impl Fn(&str) -> bool + 'a,
    ) -> impl Iterator<Item = (String, Stat)> + 'a {
        // Only a walk that starts above a sealed path can come to it.
        let may_meet_sealed = self.sealed.iter().any(|sealed| sealed.starts_with(base.absolute()));
        walkdir::WalkDir::new(base.absolute())
            .max_depth(depth)
            .into_iter()
            .filter_entry(move |entry| {
                entry.depth() == 0
                    || enter(&entry.file_name().to_string_lossy()) && !(may_meet_sealed && self.is_sealed(entry.path()))
            })
            .filter_map(|entry| {
                let path = entry.ok()?.into_path();
                Some((self.key(&path), Stat::of(&path)?))
            })
    }
}

/// `path` without links or dots, also where its end does not exist yet.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        path.components().fold(PathBuf::new(), |mut known, part| {
            match part {
                Component::ParentDir => _ = known.pop(),
                _ => known.push(part),
            }
            known.canonicalize().unwrap_or(known)
        })
    })
}
