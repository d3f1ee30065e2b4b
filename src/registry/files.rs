//! A call's way to files: each change is checked, journalled with the old content, and only shown in a rehearsal.

use std::collections::{BTreeSet, HashMap};

use super::{Call, CallError, Level};
use crate::protocol::aams;
use crate::protocol::effect::{Change, Effect, How, Snapshot, WHOLE_FILE_LIMIT};
use crate::protocol::run::{Step, effects};
use crate::world::files::{Content, Place};

/// A person's file up to this size may be emptied without asking.
const SMALL: usize = 1024;

impl Call<'_> {
    /// With those of its parents and children, which work on the same files.
    fn steps(&self) -> Result<Vec<Step>, CallError> {
        Ok(self.registry.journal.read(|db| db.all_steps(self.caller.root()))?)
    }

    pub fn kept(&self, snapshot: &Snapshot) -> Result<Option<Vec<u8>>, CallError> {
        Ok(self.registry.journal.read(|db| db.content(snapshot))?)
    }

    /// The file as this run sees it: in a rehearsal, as its earlier steps would have left it.
    pub fn content(&self, place: &Place) -> Result<Option<Content>, CallError> {
        let steps = if self.is_rehearsal() { self.steps()? } else { Vec::new() };
        let changes = || effects(&steps).filter_map(Effect::change);
        let Some(last) = changes().rfind(|change| change.path == place.key) else { return Ok(place.content()?) };
        if !last.after.exists() {
            return Ok(None);
        }
        match (self.kept(&last.after)?, changes().find(|source| source.before.hash == last.after.hash)) {
            (None, Some(source)) => Ok(self.scope.place(&source.path)?.content()?),
            (kept, _) => Ok(kept.map(Content::from)),
        }
    }

    /// The folder's names as this run sees them, like `content`.
    pub fn names(&self, place: &Place) -> Result<Option<Vec<String>>, CallError> {
        let steps = if self.is_rehearsal() { self.steps()? } else { Vec::new() };
        let (folder, mut names) = (format!("{}/", place.key), place.list()?.map(BTreeSet::from_iter));
        for change in effects(&steps).filter_map(Effect::change) {
            let below =
                change.path.strip_prefix(folder.trim_start_matches("./")).filter(|below| !below.starts_with('/'));
            let Some(name) = below.and_then(|below| below.split_inclusive('/').next()) else { continue };
            let names = names.get_or_insert_default();
            _ = if change.after.exists() || name.ends_with('/') {
                names.insert(name.into())
            } else {
                names.remove(name)
            };
        }
        Ok(names.map(Vec::from_iter))
    }

    /// The bytes of a file that is about to be changed.
    pub fn bytes(&self, place: &Place) -> Result<Option<Vec<u8>>, CallError> {
        let bytes = |content: Content| content.whole().map(<[u8]>::to_vec).ok_or_else(|| too_large(place));
        self.content(place)?.map(bytes).transpose()
    }

    /// Makes the file hold `after`, or removes it. For `How::Append`, `after` starts with `before`.
    pub fn write(&self, place: &Place, how: How, before: Option<&[u8]>, after: Option<&[u8]>) -> Result<(), CallError> {
        if after.is_some_and(|bytes| bytes.len() as u64 > WHOLE_FILE_LIMIT) {
            return Err(too_large(place));
        }
        self.check_place(place)?;
        if let Some(before) = before.filter(|_| how != How::Append) {
            self.check_loss(place, before, after.unwrap_or_default())?;
        }
        let (old, new) = self.registry.journal.write(|db| {
            let keep = |bytes: Option<&[u8]>| bytes.map_or(Ok(Snapshot::default()), |bytes| db.keep(bytes, self.now()));
            Ok((keep(before)?, keep(after)?))
        })?;
        let change = Change { path: place.key.clone(), how, before: old, after: new, folder: place.missing_folder() };
        self.act(vec![Effect::Wrote(change)], || {
            Ok(match after {
                _ if after == before => Ok(()),
                None => place.remove(),
                Some(after) if how == How::Append => place.append(&after[before.map_or(0, <[u8]>::len)..]),
                Some(after) => place.replace(before, after),
            }?)
        })
    }

    pub fn rename(&self, from: &Place, to: &Place) -> Result<(), CallError> {
        let content = self.content(from)?.ok_or_else(|| CallError::Failed(format!("there is no file {}", from.key)))?;
        if self.content(to)?.is_some() {
            return Err(CallError::Failed(format!("{} exists already; choose another name", to.key)));
        }
        self.check_place(from)?;
        self.check_place(to)?;
        // Renaming changes the file's times, so its stamp would be of no use.
        let held = Snapshot { stamp: None, ..content.snapshot().map_err(|error| from.error(error))? };
        let end = |place: &Place, before, after| {
            Effect::Wrote(Change {
                path: place.key.clone(),
                how: How::Move,
                before,
                after,
                folder: place.missing_folder(),
            })
        };
        let ends = vec![end(from, held.clone(), Snapshot::default()), end(to, Snapshot::default(), held)];
        self.act(ends, || Ok(from.rename(to)?))
    }

    /// Removes the empty folders, up to `top`, of a file that this call took away.
    pub fn prune_folders(&self, place: &Place, top: &str) {
        let gone = place.prune_folders(top);
        for effect in &mut self.step.lock().effects {
            if let Effect::Wrote(change) = effect
                && change.path == place.key
            {
                change.folder.clone_from(&gone);
            }
        }
    }

    pub fn check_place(&self, place: &Place) -> Result<(), CallError> {
        place.check_writable()?;
        self.check_steering(&place.key)?;
        self.guarded(&place.key).map_or(Ok(()), |what| self.raise_level(&place.key, &format!("it changes {what}")))
    }

    /// What the path is part of, if it is level 3 to write it.
    fn guarded(&self, path: &str) -> Option<&'static str> {
        // Without case, as most desktop file systems compare.
        let path = format!("/{}/", path.to_lowercase());
        let within = |folder: &str| path.contains(&format!("/{}/", self.scope.layout().locate(folder).to_lowercase()));
        let all = [
            (aams::SKILLS, "a skill"),
            (aams::WORKFLOWS, "a workflow"),
            (".git", "git's own files"),
            (aams::MANIFEST, "where the body is"),
        ];
        all.into_iter().find(|(folder, _)| within(folder)).map(|(_, what)| what)
    }

    /// A write to this path would need the owner, and code cannot stop to ask.
    pub fn is_guarded(&self, path: &str) -> Result<bool, CallError> {
        Ok(self.guarded(path).is_some() && !self.permitted(Level::Reach) || self.steers(path) && self.is_tainted()?)
    }

    /// Measured against the file as the run found it, so that many small cuts count as one.
    fn check_loss(&self, place: &Place, before: &[u8], after: &[u8]) -> Result<(), CallError> {
        if self.is_own(place, before)? {
            return Ok(());
        }
        let steps = self.steps()?;
        let first = effects(&steps).filter_map(Effect::change).find(|change| change.path == place.key);
        let found =
            first.filter(|first| first.before.exists()).map(|first| self.kept(&first.before)).transpose()?.flatten();
        if [before, found.as_deref().unwrap_or_default()]
            .iter()
            .any(|old| old.len() > SMALL && shared(old, after) * 2 < old.len())
        {
            return self.raise_level(&place.key, &format!("it drops most of {}, which a person wrote", place.key));
        }
        Ok(())
    }

    fn is_own(&self, place: &Place, bytes: &[u8]) -> Result<bool, CallError> {
        let last = self.registry.journal.read(|db| db.written(&place.key))?;
        Ok(last.is_some_and(|last| last.own && last.hash == Snapshot::of(bytes).hash))
    }

    /// Replacing a file is safe only for a run that knows all that is in it.
    pub fn check_seen(&self, place: &Place, bytes: &[u8]) -> Result<(), CallError> {
        if bytes.trim_ascii().is_empty() || self.is_own(place, bytes)? {
            return Ok(());
        }
        let mut seen = self.registry.journal.read(|db| db.brief(self.caller.run))?.unwrap_or_default().whole;
        let (steps, mut read_to) = (self.registry.journal.read(|db| db.steps(self.caller.run))?, HashMap::new());
        for effect in effects(&steps) {
            match effect {
                Effect::Read(reading) if reading.exact => {
                    let end = read_to.entry(&reading.snapshot.hash).or_insert(0);
                    if reading.part.start <= *end {
                        *end = reading.part.end.max(*end);
                    }
                    seen.extend((*end == reading.len).then(|| reading.snapshot.hash.clone()));
                }
                Effect::Wrote(change)
                    if seen.contains(&change.before.hash) || change.how != How::Move && !change.before.exists() =>
                {
                    seen.push(change.after.hash.clone());
                }
                _ => {}
            }
        }
        if seen.contains(&Snapshot::of(bytes).hash) {
            return Ok(());
        }
        Err(CallError::Failed(format!(
            "{} holds text that you have not seen in full, so it was not replaced. Use append_file or edit_file, or read it all first",
            place.key
        )))
    }
}

fn too_large(place: &Place) -> CallError {
    CallError::Failed(format!("{} would be over 16 MB, which is too large to change and keep for undo", place.key))
}

/// Roughly how many bytes of `old` are still in `new`: their common ends, and the words that they share in between.
fn shared(old: &[u8], new: &[u8]) -> usize {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let mut words = HashMap::new();
    for word in new[start..new.len() - end].split(u8::is_ascii_whitespace) {
        *words.entry(word).or_insert(0) += 1;
    }
    let kept = old[start..old.len() - end].split(u8::is_ascii_whitespace).filter(|word| {
        words.get_mut(word).is_some_and(|left| {
            *left -= 1;
            *left >= 0
        })
    });
    start + end + kept.map(|word| word.len() + 1).sum::<usize>()
}
