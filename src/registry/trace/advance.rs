//! Moves a trace on by what a run was shown, read and wrote. Nothing is read from disk again: that would swallow
//! an edit made during the run.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Interest, listing};
use crate::journal::{Db, Dep, JobRef, Result, Role};
use crate::protocol::Time;
use crate::protocol::effect::{Change, Effect, How, Reading, Snapshot};
use crate::protocol::run::Brief;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The work is done, so what the run saw is dealt with. With `reads` false, that is only what it was shown as news.
    Success { reads: bool },
    /// The work is not done, but the run's own writes are no news.
    Failure,
    /// Another run's writes, which must wake nothing.
    Undo,
}

pub struct Advance<'a> {
    db: &'a Db<'a>,
    interest: &'a Interest,
    job: JobRef<'a>,
    now: Time,
    deps: BTreeMap<String, Dep>,
}

impl<'a> Advance<'a> {
    pub fn new(db: &'a Db<'a>, interest: &'a Interest, job: JobRef<'a>, now: Time) -> Self {
        Self { db, interest, job, now, deps: BTreeMap::new() }
    }

    pub fn over<'e>(mut self, mode: Mode, brief: &Brief, effects: impl Iterator<Item = &'e Effect>) -> Result<Self> {
        if let Mode::Success { .. } = mode {
            for (path, snapshot) in &brief.shown {
                let role = self.get(path)?.unwrap_or_default().role;
                self.deps.insert(path.clone(), Dep { snapshot: snapshot.clone(), role });
            }
        }
        let (mut read, mut written) = (HashSet::new(), HashSet::new());
        let mut doubted = None;
        for effect in effects {
            match effect {
                Effect::Read(reading) => {
                    self.read(mode, reading)?;
                    read.insert(&reading.path);
                }
                Effect::Doubted(path) => doubted = Some(path),
                // If a person made it, it is news.
                Effect::Wrote(change)
                    if doubted.take() == Some(&change.path) && mode != Mode::Undo && change.before.exists() => {}
                Effect::Wrote(change) => {
                    self.wrote(mode, change, read.contains(&change.path), written.insert(&change.path))?;
                    self.relist(change)?;
                }
                _ => {}
            }
        }
        Ok(self)
    }

    pub fn save(self) -> Result<()> {
        self.deps.iter().try_for_each(|(path, dep)| self.db.set_dep(self.job, path, dep))
    }

    /// Each touched path as it is if no one else wrote to it.
    pub fn snapshots(self) -> impl Iterator<Item = (String, Snapshot)> + use<> {
        self.deps.into_iter().map(|(path, dep)| (path, dep.snapshot))
    }

    fn get(&self, path: &str) -> Result<Option<Dep>> {
        self.deps.get(path).map_or_else(|| self.db.dep(self.job, path), |dep| Ok(Some(dep.clone())))
    }

    fn is_given(&self, path: &str) -> bool {
        self.interest.watches(path) || self.interest.names(path)
    }

    fn input_role(&self, path: &str) -> Role {
        if self.is_given(path) { Role::Opened } else { Role::Read }
    }

    fn read(&mut self, mode: Mode, reading: &Reading) -> Result<()> {
        let counts = mode == Mode::Success { reads: true };
        let snapshot = reading.snapshot.clone();
        let dep = match self.get(&reading.path)? {
            // It is still to be shown as new.
            None if !counts && self.is_given(&reading.path) => return Ok(()),
            None => Dep { snapshot, role: self.input_role(&reading.path) },
            Some(old) => Dep {
                snapshot: if counts && reading.is_whole() { snapshot } else { old.snapshot },
                role: if old.role == Role::Output { Role::Output } else { self.input_role(&reading.path) },
            },
        };
        self.deps.insert(reading.path.clone(), dep);
        Ok(())
    }

    fn wrote(&mut self, mode: Mode, change: &Change, was_read: bool, first_write: bool) -> Result<()> {
        let (path, created) = (&change.path, !change.before.exists());
        let old = self.get(path)?;
        let snapshot = match &old {
            // No run is ever shown what others did to it, so that would only pile up.
            Some(old) if old.role == Role::Output && !was_read && !self.interest.watches(path) => change.after.clone(),
            Some(old) => self.patch(&old.snapshot, change)?,
            // Someone else's file that the agenda has yet to be shown.
            None if !created && (self.interest.watches(path) || mode == Mode::Undo) => return Ok(()),
            None if !self.is_given(path) && (mode == Mode::Undo || change.how == How::Move) => return Ok(()),
            None => change.after.clone(),
        };
        let role = match old.map(|old| old.role) {
            role if mode == Mode::Undo || !first_write || !change.after.exists() => role.unwrap_or_default(),
            _ if created => Role::Output,
            Some(role @ (Role::Read | Role::Opened)) => role,
            _ if change.how == How::Append => Role::Output,
            Some(Role::Output) if !was_read => Role::Output,
            _ => self.input_role(path),
        };
        self.deps.insert(path.clone(), Dep { snapshot, role });
        Ok(())
    }

    /// The snapshot with this change made to it, even if someone else's edit lies between the two.
    fn patch(&self, snapshot: &Snapshot, change: &Change) -> Result<Snapshot> {
        let Change { before, after, .. } = change;
        if [&before.hash, &after.hash].contains(&&snapshot.hash) || !before.exists() || !after.exists() {
            return Ok(after.clone());
        }
        match (self.db.content(snapshot)?, self.db.content(before)?, self.db.content(after)?) {
            (Some(seen), Some(before), Some(after)) => self.db.keep(&replay(&seen, &before, &after), self.now),
            _ => Ok(snapshot.clone()),
        }
    }

    /// Adds or removes the file's name, and its new folders', in the listings above it.
    fn relist(&mut self, change: &Change) -> Result<()> {
        let path = &change.path;
        if change.before.exists() == change.after.exists() {
            return Ok(());
        }
        let top = change.folder.as_ref().map_or(path.len(), String::len);
        let starts = path.match_indices('/').map(|(slash, _)| slash + 1);
        for start in (!path.starts_with('/')).then_some(0).into_iter().chain(starts) {
            let folder = if start == 0 { "./" } else { &path[..start] };
            let name = path[start..].split_inclusive('/').next().unwrap_or_default();
            let with_file = start > top;
            let old = match self.get(folder)? {
                _ if start + name.len() < top => continue,
                None if with_file && self.interest.names(folder) => Dep { role: Role::Output, ..Dep::default() },
                None => continue,
                Some(old) => old,
            };
            let Some(kept) = self.db.content(&old.snapshot)? else { continue };
            let mut names: BTreeSet<_> = String::from_utf8_lossy(&kept).lines().map(String::from).collect();
            _ = if change.after.exists() { names.insert(name.into()) } else { names.remove(name) };
            let snapshot = if with_file && !change.after.exists() {
                Snapshot::default()
            } else {
                self.db.keep(&listing(&self.interest.scope, folder, &Vec::from_iter(names)), self.now)?
            };
            self.deps.insert(folder.into(), Dep { snapshot, ..old });
        }
        Ok(())
    }
}

/// `after` without the lines that `before` has and `seen` has not, so that those are still news. Lines that
/// someone removed in between go back in at the end, so that their going is news too.
fn replay(seen: &[u8], before: &[u8], after: &[u8]) -> Vec<u8> {
    fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        bytes.split_inclusive(|&byte| byte == b'\n')
    }
    let mut surplus = BTreeMap::<&[u8], isize>::new();
    for (bytes, sign) in [(before, 1), (seen, -1)] {
        lines(bytes).for_each(|line| *surplus.entry(line.trim_ascii_end()).or_default() += sign);
    }
    let mut take = |line: &[u8], sign: isize| {
        let left = surplus.get_mut(line.trim_ascii_end()).filter(|left| left.signum() == sign);
        left.map(|left| *left -= sign).is_some()
    };
    let mut patched: Vec<u8> = lines(after).filter(|line| !take(line, 1)).flatten().copied().collect();
    for line in lines(seen).filter(|line| take(line, -1)) {
        patched.extend(patched.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
        patched.extend(line);
    }
    patched
}

#[cfg(test)]
mod tests {
    use super::replay;

    #[test]
    fn a_write_is_replayed_around_someone_elses_edit() {
        assert_eq!(replay(b"a\n", b"a\ntheirs\n", b"a\ntheirs\nmine\n"), b"a\nmine\n");
        assert_eq!(replay(b"a\nb", b"theirs\na\nb", b"theirs\nA\nb"), b"A\nb");
        assert_eq!(replay(b"a\ngone\n", b"a\n", b"a\nmine"), b"a\nmine\ngone\n");
    }
}
