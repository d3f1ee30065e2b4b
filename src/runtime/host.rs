//! What the heartbeats of one process share, so that a further agent costs no thread and no inotify instance.

use tokio::sync::{OnceCell, Semaphore};
use tokio_cron_scheduler::JobScheduler;

use crate::registry::trace::Watchers;

/// How many agents look at the disk at once. Each that does has a thread.
const TICKING: usize = 4;

pub struct Host {
    pub(super) watchers: Watchers,
    pub(super) scheduler: OnceCell<JobScheduler>,
    pub(super) ticking: Semaphore,
}

impl Default for Host {
    fn default() -> Self {
        Self { watchers: Watchers::default(), scheduler: OnceCell::new(), ticking: Semaphore::new(TICKING) }
    }
}
