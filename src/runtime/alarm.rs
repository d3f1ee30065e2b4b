//! Rings at a time on the wall clock. Tokio's timers stand still while a laptop sleeps; the scheduler does not.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use super::Host;
use crate::protocol::Time;

/// The scheduler looks at the clock twice a second, so it is started only once there is a time to ring at.
#[derive(Default)]
pub struct Alarm {
    set: Option<(Time, Job)>,
}

impl Alarm {
    pub async fn set(
        &mut self,
        host: &Host,
        time: Time,
        now: Time,
        bell: &Arc<Notify>,
    ) -> Result<(), JobSchedulerError> {
        if self.set.as_ref().is_some_and(|(set, _)| *set == time) {
            return Ok(());
        }
        let start = async || {
            let scheduler = JobScheduler::new().await?;
            scheduler.start().await.map(|()| scheduler)
        };
        let scheduler = host.scheduler.get_or_try_init(start).await?;
        if let Some((_, old)) = self.set.take() {
            scheduler.remove(&old.guid()).await?;
        }
        // It counts whole seconds, and must not ring early.
        let seconds = (time.timestamp() - now.timestamp()).max(0).unsigned_abs() + 1;
        let bell = bell.clone();
        let job = Job::new_one_shot(Duration::from_secs(seconds), move |_, _| bell.notify_one())?;
        scheduler.add(job.clone()).await?;
        self.set = Some((time, job));
        Ok(())
    }
}
