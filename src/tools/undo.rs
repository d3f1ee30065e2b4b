//! Taking back what a run did. An undo is a run itself, so it is journalled and can be undone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::fail;
use crate::protocol::RunId;
use crate::protocol::effect::{Change, Effect, How, Snapshot, WHOLE_FILE_LIMIT, net_changes};
use crate::protocol::run::effects;
use crate::registry::{Call, CallError, Group, Level, Output, Spec, Tool};

#[derive(Deserialize, JsonSchema)]
pub struct Undo {
    run: RunId,
    force: bool,
}

/// Puts one file back: from the journal, or by moving it back `from` where the run took it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    path: String,
    #[schemars(skip)]
    to: Snapshot,
    from: Option<String>,
    /// The topmost folder that the run made for the file that goes.
    folder: Option<String>,
}

fn present(cx: &Call<'_>, path: &str) -> Result<Snapshot, CallError> {
    let place = cx.scope.place(path)?;
    let snapshot = place.content()?.map(|content| content.snapshot()).transpose();
    Ok(snapshot.map_err(|error| place.error(error))?.unwrap_or_default())
}

/// In an order in which each file's place is free when it comes back.
fn plan(cx: &Call<'_>, changes: &[Change]) -> Result<Vec<Restore>, CallError> {
    let mut plan: Vec<Restore> = Vec::new();
    let mut spare: Vec<_> = changes.iter().filter(|change| change.how == How::Move && change.after.exists()).collect();
    for change in changes.iter().rev() {
        let mut restore =
            Restore { path: change.path.clone(), to: change.before.clone(), from: None, folder: change.folder.clone() };
        if change.before.exists() && cx.kept(&change.before)?.is_none() {
            let Some(moved) = spare.iter().position(|moved| moved.after.hash == change.before.hash) else {
                return fail(format!("the old content of {} is no longer kept", change.path));
            };
            let moved = spare.swap_remove(moved);
            // Moving the file back is all that its new place needs, unless something else was there.
            plan.retain(|other| other.path != moved.path || other.to.exists());
            (restore.from, restore.folder) = (Some(moved.path.clone()), moved.folder.clone());
            let before = plan.iter().position(|other| other.path == moved.path).unwrap_or(plan.len());
            plan.insert(before, restore);
        } else if change.before.exists() || !plan.iter().any(|other| other.from.as_ref() == Some(&change.path)) {
            plan.push(restore);
        }
    }
    Ok(plan)
}

impl Tool for Undo {
    const SPEC: Spec = Spec::new("undo", Group::Runtime, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let (steps, own) = cx.registry.journal.read(|db| Ok((db.all_steps(self.run)?, db.steps(cx.caller.run)?)))?;
        let changes = net_changes(effects(&steps));
        let plan = plan(cx, &changes)?;
        let schedules = effects(&steps).filter_map(|effect| match effect {
            Effect::Scheduled { name, removed: false } => Some(name),
            _ => None,
        });
        let schedules: Vec<_> = schedules.filter(|name| cx.present.latest.agenda(name).is_some()).collect();
        // An undo that resumes after a crash has made its checks.
        if own.len() == 1 {
            self.check(cx, &changes, schedules.is_empty())?;
            plan.iter().try_for_each(|restore| restore.check(cx))?;
        }
        for (number, restore) in plan.iter().enumerate() {
            let step = cx.nested(number, "restore", &json!(restore)).await?;
            if !step.ok() {
                return fail(format!(
                    "{}. `mantisclaw undo {}` takes back the part that was done",
                    step.result, cx.caller.run
                ));
            }
        }
        for (number, name) in (plan.len()..).zip(&schedules) {
            cx.nested(number, "unschedule", &json!({ "name": name })).await?;
        }
        let undone =
            changes.iter().map(|change| change.path.as_str()).chain(schedules.iter().map(|name| name.as_str()));
        Ok(Output::text(format!("undid run {}: {}", self.run, undone.collect::<Vec<_>>().join(", "))))
    }
}

impl Undo {
    /// All or nothing: whatever could stop the undo half-way is found first.
    fn check(&self, cx: &Call<'_>, changes: &[Change], only_files: bool) -> Result<(), CallError> {
        let (mut edited, mut restored) = (Vec::new(), 0);
        for change in changes {
            cx.scope.place(&change.path)?.check_writable()?;
            match present(cx, &change.path)?.hash {
                now if now == change.before.hash => restored += 1,
                now if now != change.after.hash => edited.push(change.path.as_str()),
                _ => {}
            }
        }
        if restored == changes.len() && only_files {
            return fail(format!("there is nothing to undo: the files are as they were before run {}", self.run));
        }
        if !edited.is_empty() && !self.force {
            let edited = edited.join(", ");
            return fail(format!(
                "nothing was undone, because this was edited since run {}: {edited}. --force undoes it anyway",
                self.run
            ));
        }
        Ok(())
    }
}

impl Restore {
    /// Finds what not even `--force` can get past.
    fn check(&self, cx: &Call<'_>) -> Result<(), CallError> {
        let now = present(cx, &self.path)?;
        let cause = match &self.from {
            _ if now.hash == self.to.hash => return Ok(()),
            Some(from) if !present(cx, from)?.exists() => format!("{from} is gone, and no copy of it is kept"),
            None if now.size > WHOLE_FILE_LIMIT => {
                format!("{} has grown past 16 MB, too large to keep a copy", self.path)
            }
            _ => return Ok(()),
        };
        fail(format!("nothing was undone, because {cause}"))
    }
}

impl Tool for Restore {
    const SPEC: Spec = Spec::new("restore", Group::Runtime, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let place = cx.scope.place(&self.path)?;
        if present(cx, &self.path)?.hash == self.to.hash {
            return Ok(Output::text(format!("{} is as it was", self.path)));
        }
        let (now, from) = (cx.bytes(&place)?, self.from.as_deref().map(|from| cx.scope.place(from)).transpose()?);
        let kept = if self.to.exists() && from.is_none() { cx.kept(&self.to)? } else { None };
        if now.is_some() || kept.is_some() {
            cx.write(&place, How::Write, now.as_deref(), kept.as_deref())?;
        }
        if let Some(from) = &from {
            cx.rename(from, &place)?;
        }
        if let Some(top) = self.folder.filter(|_| kept.is_none()) {
            cx.prune_folders(from.as_ref().unwrap_or(&place), &top);
        }
        Ok(Output::text(format!("restored {}", self.path)))
    }
}
