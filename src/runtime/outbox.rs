//! Hands each message that is due to its readers, and keeps what the chat apps report of their trouble.

use super::Runtime;
use crate::journal::Result;
use crate::protocol::Problem;
use crate::protocol::channel::{Platform, Way};
use crate::protocol::event::Event;
use crate::registry::Present;

impl Runtime {
    /// To the log, the dashboard and the queue of each receiver's channel; `mantisclaw messages` keeps them.
    pub(super) fn deliver(&self, present: &Present) -> Result<()> {
        let (journal, now) = (&self.registry.journal, self.registry.clock.now());
        for letter in journal.read(|db| db.undelivered(now))? {
            tracing::info!("message from {}: {}", letter.agenda, letter.text);
            journal.write(|db| {
                let mut receivers = present.receivers(&letter.to).into_iter();
                receivers.try_for_each(|(platform, place)| db.forward(&letter, platform, place, now))?;
                db.mark_delivered(letter.id)
            })?;
            self.registry.events.publish(Event::Message(letter.into()));
        }
        Ok(())
    }

    pub fn note_trouble(&self, platform: Platform, way: Way, problem: Option<Problem>) {
        let troubles = &mut self.vitals.lock().troubles;
        let before = match problem.clone() {
            Some(problem) => troubles.insert((platform, way), problem),
            None => troubles.remove(&(platform, way)),
        };
        if before != problem {
            self.poke();
        }
    }

    pub fn channel_problems(&self, present: &Present, platform: Platform) -> Vec<Problem> {
        let troubles = [Way::In, Way::Out].map(|way| self.vitals.lock().troubles.get(&(platform, way)).cloned());
        troubles.into_iter().flatten().chain(present.channel_problems(platform)).collect()
    }
}
