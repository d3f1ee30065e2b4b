//! Delegates and workflows, made of runs.

mod conduct;
mod course;
mod delegate;
mod fields;
mod graph;
mod library;
mod names;
mod template;
mod view;
mod workflow;

pub use library::{Library, Stored};
pub use view::{flow, outline};

use crate::registry::Toolbox;

/// The workflow of a new home, with its path in the workspace.
pub const SHIPPED: (&str, &str) =
    ("WORKING/TOOLS/workflows/pipeline.yaml", include_str!("../../WORKSPACE/WORKING/TOOLS/workflows/pipeline.yaml"));

pub fn equip(tools: Toolbox) -> Toolbox {
    tools
        .with::<delegate::Delegate>()
        .with::<delegate::Assign>()
        .with::<conduct::RunWorkflow>()
        .with::<conduct::Conduct>()
}
