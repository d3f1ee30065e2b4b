//! Skills: steps that the runtime carries out, or instructions that the model loads when it needs them.

mod arguments;
pub mod condition;
mod fetch;
mod index;
mod install;
mod needs;
mod perform;
pub mod registries;
mod routine;
mod shelf;
mod skill;
mod steps;
mod template;
#[cfg(test)]
mod tests;

pub use fetch::obtain;
pub use install::copy_folder;
pub use perform::{instructions, perform};
pub use routine::routine;
pub use shelf::{Shelf, Stored};
pub use skill::{Skill, variables};
pub use template::map_texts;

use crate::markdown::Fault;
use crate::protocol::text::near_miss;

macro_rules! shipped {
    ($($name:literal),*) => {
        [$((
            concat!("WORKING/TOOLS/skills/", $name, ".md"),
            include_str!(concat!("../../WORKSPACE/WORKING/TOOLS/skills/", $name, ".md")),
        )),*]
    };
}

/// The skills of a new home, each with its path in the workspace.
pub const SHIPPED: [(&str, &str); 7] = shipped!(
    "code-review",
    "daily-digest",
    "data-analysis",
    "github-workflow",
    "loop-monitor",
    "research",
    "workspace-status"
);

fn fault(line: usize, message: impl Into<String>) -> Fault {
    Fault { line, message: message.into() }
}

/// A sentence to follow another, or nothing.
pub fn hint<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let near = near_miss(wrong, names, if wrong.len() > 4 { 2 } else { 1 });
    near.map(|name| format!(" Did you mean \"{name}\"?")).unwrap_or_default()
}
