//! Adding and removing skills. A skill appears whole or not at all, and never in place of another.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use walkdir::{DirEntry, WalkDir};

use super::shelf::{MAIN_FILE, Shelf, same};
use super::skill::{LIMIT, Skill};
use super::{fetch, registries};
use crate::markdown::Document;
use crate::protocol::aams::slug;
use crate::protocol::text::{decode, preview};

const REMOVED: &str = ".removed";
const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 50_000_000;

fn is_main(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE))
}

/// The name that a skill has by its place.
fn name_of(file: &Path) -> String {
    let name = if is_main(file) { file.parent().and_then(Path::file_name) } else { file.file_stem() };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// Up to one byte more than a skill may have.
fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    ensure!(file.is_file(), "{} is not a regular file", file.display());
    let mut bytes = Vec::new();
    let read = fs::File::open(file).and_then(|opened| opened.take(LIMIT as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).with_context(|| format!("cannot read {}", file.display()))
}

/// The SKILL.md in a repository that has this name, in its front matter or else by its place.
pub(super) fn find(repository: &Path, name: &str) -> Option<PathBuf> {
    let title = |file: &Path| Some(Document::parse(&decode(&read(file).ok()?).0).front.get("name")?.text());
    let mains: Vec<_> =
        files_in(repository).into_iter().map(DirEntry::into_path).filter(|file| is_main(file)).collect();
    let titled = mains.iter().find(|file| title(file).is_some_and(|title| slug(&title) == slug(name)));
    titled.or_else(|| mains.iter().find(|file| same(&name_of(file), name))).cloned()
}

fn files_in(folder: &Path) -> Vec<DirEntry> {
    let walk = WalkDir::new(folder).max_depth(5).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git").flatten();
    entries.take(100_000).filter(|entry| entry.file_type().is_file()).collect()
}

/// The one skill in `folder`, or the one of this name.
fn choose(folder: &Path, name: Option<&str>) -> anyhow::Result<PathBuf> {
    let files = files_in(folder);
    let is_loose = |file: &Path| file.extension() == Some("md".as_ref()) && !same(&name_of(file), "readme");
    let kinds: [&dyn Fn(&DirEntry) -> bool; 3] =
        [&|entry| entry.depth() == 1 && is_main(entry.path()), &|entry| is_main(entry.path()), &|entry| {
            entry.depth() == 1 && is_loose(entry.path())
        }];
    let of_kind =
        |kind: &dyn Fn(&DirEntry) -> bool| files.iter().filter(|file| kind(file)).map(|file| file.path()).collect();
    let found = kinds.into_iter().map(|kind| of_kind(kind)).find(|found: &Vec<_>| !found.is_empty());
    let found = found.context("there is no SKILL.md or other skill file in it")?;
    let named = found.iter().find(|file| found.len() == 1 || name.is_some_and(|name| same(&name_of(file), name)));
    named.map(|file| file.to_path_buf()).with_context(|| {
        let names: Vec<_> = found.iter().map(|file| name_of(file)).collect();
        format!("it holds {} skills. Choose one with --name: {}", names.len(), preview(&names.join(", "), 1000))
    })
}

/// Returns how many links it left out.
pub fn copy_folder(from: &Path, to: &Path) -> anyhow::Result<usize> {
    let walk = WalkDir::new(from).into_iter().filter_entry(|entry| entry.depth() == 0 || entry.file_name() != ".git");
    let entries = walk.take(MOST_FILES + 1).collect::<Result<Vec<_>, _>>()?;
    let (files, links): (Vec<_>, Vec<_>) =
        entries.iter().filter(|entry| !entry.file_type().is_dir()).partition(|entry| entry.file_type().is_file());
    let bytes: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|meta| meta.len()).sum();
    ensure!(
        entries.len() <= MOST_FILES && bytes <= MOST_BYTES,
        "the folder may have {MOST_FILES} files and 50 MB. Put what you want to add in a folder of its own."
    );
    for file in files {
        let target = to.join(file.path().strip_prefix(from)?);
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::copy(file.path(), target).with_context(|| format!("cannot copy {}", file.path().display()))?;
    }
    Ok(links.len())
}

impl Shelf<'_> {
    /// Refuses a name that could be a path.
    pub fn check_name(name: &str) -> Result<(), String> {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) && !same(name, "readme");
        if is_plain && name.starts_with(char::is_alphanumeric) && name.len() <= 200 {
            return Ok(());
        }
        Err(format!("\"{}\" cannot be a skill's name. Use letters, digits, - and _.", preview(name, 80)))
    }

    /// Returns what to tell the owner.
    pub async fn add(&self, source: &str, name: Option<&str>) -> anyhow::Result<String> {
        let scratch = tempfile::tempdir()?;
        let listed = registries::obtain(source, scratch.path(), &self.config).await?;
        let path = match listed {
            Some(path) => path,
            None => fetch::obtain(source, scratch.path(), self.registry.live.home(), &self.config).await?,
        };
        let file = if path.is_dir() { choose(&path, name)? } else { path };
        let bytes = read(&file)?;
        // A SKILL.md may lie among other things, as in a downloads folder. Its own folder has its name.
        let alone =
            Path::new(source).is_file() && !same(&Skill::parse(&bytes, &self.registry.tools).title, &name_of(&file));
        let folder = file.parent().filter(|_| is_main(&file) && !alone);
        self.install(&bytes, name, file.strip_prefix(scratch.path()).unwrap_or(&file), folder)
    }

    /// The skills that lie directly in another folder, each with its name and file. A fault is placed from `root`.
    pub fn survey(&self, folder: &Path, root: &Path) -> anyhow::Result<Vec<(String, PathBuf)>> {
        let is_skill = |entry: &DirEntry| match entry.depth() {
            1 => entry.path().extension() == Some("md".as_ref()) && !same(&name_of(entry.path()), "readme"),
            depth => depth == 2 && is_main(entry.path()),
        };
        let mut skills: Vec<(String, PathBuf)> = Vec::new();
        for file in files_in(folder).into_iter().filter(is_skill).map(DirEntry::into_path) {
            let (name, shown) = (name_of(&file), file.strip_prefix(root)?.display());
            ensure!(
                !is_main(&file) || file.parent() != Some(folder),
                "{shown}: put it in a folder with the skill's name"
            );
            Self::check_name(&name).map_err(|cause| anyhow!("{shown}: {cause}"))?;
            ensure!(!skills.iter().any(|(other, _)| same(other, &name)), "{shown}: another skill has that name");
            if let Some(fault) = Skill::parse(&read(&file)?, &self.registry.tools).fault {
                bail!("{shown}:{}: {}", fault.line, fault.message);
            }
            skills.push((name, file));
        }
        Ok(skills)
    }

    pub fn has(&self, name: &str) -> anyhow::Result<bool> {
        Ok(self.spots()?.iter().any(|spot| same(&spot.name, name)))
    }

    /// Installs what [`Self::survey`] found.
    pub fn adopt(&self, name: &str, file: &Path) -> anyhow::Result<String> {
        self.install(&read(file)?, Some(name), file, file.parent().filter(|_| is_main(file)))
    }

    /// `origin` names the text in errors, and the skill if nothing else does. All of `folder` comes with it.
    pub fn install(
        &self,
        bytes: &[u8],
        name: Option<&str>,
        origin: &Path,
        folder: Option<&Path>,
    ) -> anyhow::Result<String> {
        let skill = Skill::parse(bytes, &self.registry.tools);
        if let Some(fault) = &skill.fault {
            bail!("{}:{}: {} Nothing was installed.", origin.display(), fault.line, fault.message);
        }
        let own = || if skill.title.is_empty() { slug(&name_of(origin)) } else { skill.title.replace(' ', "-") };
        let name = name.map_or_else(own, String::from);
        Self::check_name(&name).map_err(|cause| anyhow!("{cause} Give another with --name."))?;
        let shelf = self.scope.place(&self.folder)?.absolute().to_owned();
        let entry = if folder.is_some() { name.clone() } else { format!("{name}.md") };
        ensure!(
            !self.has(&name)? && shelf.join(&entry).symlink_metadata().is_err(),
            "there is a skill \"{name}\" already. Give this one another --name, or `mantisclaw skill remove {name}` first."
        );
        fs::create_dir_all(&shelf)?;
        let stage = tempfile::tempdir_in(&shelf)?;
        let draft = stage.path().join(&entry);
        let links = match folder {
            Some(folder) => copy_folder(folder, &draft)?,
            None => fs::write(&draft, bytes).map(|()| 0)?,
        };
        fs::rename(draft, shelf.join(&entry))?;
        let mut notes = vec![format!("Added \"{name}\" as {}/{entry}.", self.registry.live.home().shown(&self.folder))];
        notes.extend((links > 0).then(|| format!("Links are not copied; it had {links}.")));
        let lacks = skill.needs.lacks(&self.registry.tools, &self.config);
        notes.extend(lacks.map(|lacks| format!("It is not offered yet: {lacks}.")));
        Ok(notes.join(" "))
    }

    /// Moves the skill's file or folder aside. Returns what to tell the owner.
    pub fn remove(&self, stored: &super::Stored) -> anyhow::Result<String> {
        let path = self.scope.absolute(stored.folder().unwrap_or(&stored.file));
        let mut places = (1..).map(|number| format!("{}/{REMOVED}/{}-{number}", self.folder, stored.name));
        let aside = places.find(|place| self.scope.stat(place).is_none()).unwrap_or_default();
        let (folder, entry) = (self.scope.place(&aside)?, path.file_name().unwrap_or_default());
        fs::create_dir_all(folder.absolute())
            .and_then(|()| fs::rename(&path, folder.absolute().join(entry)))
            .with_context(|| format!("cannot move {}", path.display()))?;
        let kept = folder.absolute().join(entry);
        Ok(format!("Removed \"{}\". `mantisclaw skill add {}` brings it back.", stored.name, kept.display()))
    }
}
