//! Traces: what a piece of work depends on, whether that changed, and how a run moves it on.

mod advance;
mod excerpt;
mod interest;
mod log;
mod lookout;
mod post;
mod settle;
mod show;

pub use advance::{Advance, Mode};
pub use excerpt::{fenced, listing};
pub use interest::Interest;
pub use lookout::{Changed, Look, Lookout, News};
pub use show::show;

pub use crate::world::files::Watchers;

/// How many changes one run is shown at most.
pub const CHANGES_PER_RUN: usize = 20;
