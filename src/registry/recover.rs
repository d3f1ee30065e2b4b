//! A step that was cut off by a crash is checked, never blindly repeated.

use aho_corasick::AhoCorasick;

use super::{Call, Halt, Output};
use crate::protocol::effect::{Change, Effect, How};
use crate::protocol::run::Step;

/// Its result if it had acted, none if it had not.
pub(super) fn recover(cx: &Call<'_>, step: Step) -> Result<Option<Output>, Halt> {
    let unclear = |what: &str| {
        Halt::Blocked(format!("{} was interrupted, and {what} has changed since. Check whether it was done", step.tool))
    };
    let mut acted = Vec::new();
    for effect in step.effects.iter().filter(|effect| effect.is_real()) {
        acted.push(match effect {
            Effect::Wrote(change) => happened(cx, change).ok_or_else(|| unclear(&change.path))?,
            Effect::Scheduled { name, removed } => cx.present.latest.agenda(name).is_some() != *removed,
            Effect::Reached(what) => {
                return Err(Halt::Blocked(format!(
                    "it was interrupted in the middle of {what}. Check whether that was done"
                )));
            }
            _ => continue,
        });
    }
    match (acted.contains(&true), acted.contains(&false)) {
        (false, _) => Ok(None),
        (true, true) => Err(unclear("one of its files")),
        (true, false) => {
            *cx.step.lock() = step;
            Ok(Some(Output::text("done")))
        }
    }
}

fn happened(cx: &Call<'_>, change: &Change) -> Option<bool> {
    let Some(content) = cx.scope.place(&change.path).and_then(|place| place.content()).ok()? else {
        return (!change.before.exists() || !change.after.exists()).then_some(change.before.exists());
    };
    let now = content.snapshot().ok()?;
    if now.hash == change.after.hash || change.how == How::Append && content.extends(&change.after).ok()? {
        return Some(true);
    }
    if now.hash == change.before.hash {
        return Some(false);
    }
    if change.how != How::Append || change.before.exists() && !content.extends(&change.before).ok()? {
        return None;
    }
    // Others have added to the file since. Unless some of that could be this step's text, it did not happen.
    let added = cx.kept(&change.after).ok()??.split_off(change.before.size as usize);
    let since = content.whole()?.get(change.before.size as usize..)?;
    let torn = !since.is_empty() && added.starts_with(since);
    (!torn && AhoCorasick::new([added]).ok()?.find(since).is_none()).then_some(false)
}
