//! The marks that show a chat that its message is being worked on.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Channel;
use crate::protocol::channel::Incoming;

/// A mark is not worth holding up a message for longer.
const PATIENCE: Duration = Duration::from_secs(3);

/// By the message's id: the message, and when to mark it again.
#[derive(Default)]
pub struct Marks(BTreeMap<i64, (Incoming, Option<Instant>)>);

impl Marks {
    /// Marks these messages and no others. Returns when to do so again. A mark that fails is left at that.
    pub async fn show(&mut self, channel: &Channel, mut busy: Vec<(i64, Incoming)>) -> Option<Instant> {
        // One for each chat is enough, however many messages wait there.
        busy.sort_by(|(_, one), (_, other)| one.place.cmp(&other.place));
        busy.dedup_by(|(_, one), (_, other)| one.place == other.place);
        let over: Vec<_> = self.0.extract_if(.., |id, _| busy.iter().all(|(other, _)| other != id)).collect();
        for (_, (message, _)) in over {
            _ = timeout(PATIENCE, channel.adapter.unmark(&message)).await;
        }
        for (id, message) in busy {
            let (message, again) = self.0.entry(id).or_insert((message, Some(Instant::now())));
            if again.is_some_and(|again| again <= Instant::now()) {
                let lasts = timeout(PATIENCE, channel.adapter.mark(message)).await.ok().and_then(Result::ok).flatten();
                *again = lasts.map(|lasts| Instant::now() + lasts);
            }
        }
        self.0.values().filter_map(|(_, again)| *again).min()
    }
}
