//! Skills, each with its folder. One appears whole or not at all, and never in place of another.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Carrier;
use crate::protocol::aams::{SKILLS, slug};
use crate::protocol::import::{Fate, Item};
use crate::registry::Toolbox;
use crate::skills::{Shelf, Skill, copy_folder};

/// In an imported skill's folder: the peer that it came from.
const MARK: &str = ".imported";

fn is_credential(name: &str) -> bool {
    let endings = [".env", ".pem", ".key", "credentials.json", "token.json", "secrets.json"];
    name.starts_with(".env") && !name.ends_with(".example") || endings.iter().any(|ending| name.ends_with(ending))
}

impl Carrier<'_> {
    pub(super) fn skills(&self, folders: &[PathBuf]) -> Vec<Item> {
        let (shelf, tools, mut seen) = (self.home.body_path(SKILLS), crate::tools::builtin(), HashSet::new());
        let name_of =
            |path: &Path| slug(path.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".md"));
        let mut taken: HashSet<_> =
            fs::read_dir(&shelf).into_iter().flatten().flatten().map(|entry| name_of(&entry.path())).collect();
        if !self.home.exists() {
            taken.extend(crate::skills::SHIPPED.map(|(path, _)| name_of(Path::new(path))));
        }
        let carry = |folder: &PathBuf| {
            let name = name_of(folder);
            let (what, names) = (format!("skill {name}"), [name.clone(), format!("{name}-{}", self.peer)]);
            let is_ours = |name: &&String| {
                fs::read(shelf.join(name).join(MARK)).is_ok_and(|peer| peer == self.peer.to_string().as_bytes())
            };
            if !seen.insert(name) {
                return Fate::Left.of(what, format!("{} has the name of one that comes before it", folder.display()));
            }
            if let Some(name) = names.iter().find(is_ours) {
                return Fate::Present.of(what, self.shown(&shelf.join(name)));
            }
            let Some(name) = names.iter().find(|name| Shelf::check_name(name).is_ok() && taken.insert((*name).clone()))
            else {
                return Fate::Left
                    .of(what, format!("its name is taken; `mantisclaw skill add {} --name NAME`", folder.display()));
            };
            self.skill(&what, folder, &shelf.join(name), &tools)
                .unwrap_or_else(|error| Fate::Failed.of(&what, format!("{error:#}")))
        };
        folders.iter().map(carry).collect()
    }

    fn skill(&self, what: &str, folder: &Path, target: &Path, tools: &Toolbox) -> anyhow::Result<Item> {
        let main = folder.join("SKILL.md");
        let text = super::source::read_text(&main)?.unwrap_or_default();
        if let Some(fault) = Skill::parse(text.as_bytes(), tools).fault {
            return Ok(Fate::Left.of(what, format!("{}:{}: {}", main.display(), fault.line, fault.message)));
        }
        // Outside the workspace, since it holds the secrets until they are taken out.
        let stage = super::private_folder()?;
        let draft = stage.path().join("skill");
        let links = copy_folder(folder, &draft)? - usize::from(main.is_symlink());
        if main.is_symlink() {
            fs::create_dir_all(&draft).and_then(|()| fs::write(draft.join("SKILL.md"), &text))?;
        }
        let mut detail = self.shown(target);
        detail.extend((links > 0).then(|| format!("; links are not copied, and it had {links}")));
        for entry in walkdir::WalkDir::new(&draft).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                let remark = self.take_out_secrets(entry.path())?;
                detail.extend(remark.map(|remark| format!("; {} {remark}", entry.file_name().display())));
            }
        }
        if !self.dry_run {
            fs::write(draft.join(MARK), self.peer.to_string())?;
            let shelved = tempfile::tempdir_in(target.with_file_name(""))?;
            copy_folder(&draft, &shelved.path().join("skill"))?;
            fs::rename(shelved.path().join("skill"), target)
                .with_context(|| format!("cannot make {}", target.display()))?;
        }
        Ok(Fate::Added.of(what, detail))
    }

    /// From a copy. Says what it did, if anything.
    fn take_out_secrets(&self, file: &Path) -> std::io::Result<Option<&'static str>> {
        if is_credential(&file.file_name().unwrap_or_default().to_string_lossy().to_lowercase()) {
            return fs::remove_file(file).map(|()| Some("is left out, as it may hold secrets"));
        }
        let bytes = fs::read(file)?;
        let (text, damaged) = crate::protocol::text::decode(&bytes);
        match self.sieve.clean(&text) {
            (_, "") => Ok(None),
            _ if damaged => fs::remove_file(file).map(|()| Some("is left out, as it holds a secret")),
            (clean, _) => {
                let permissions = fs::metadata(file)?.permissions();
                fs::remove_file(file).and_then(|()| fs::write(file, clean))?;
                fs::set_permissions(file, permissions).map(|()| Some("had a secret, which now reads [redacted]"))
            }
        }
    }
}
