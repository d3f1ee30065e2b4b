//! Keeps the connection up, and stores what comes from those who are heard.

use std::time::Duration;

use chrono::TimeDelta;
use tokio::time::{Instant, sleep};

use super::adapter::{Fault, backoff};
use super::{Channel, problem, words};
use crate::identity::{SOCIAL, Trust, edit};
use crate::protocol::Time;
use crate::protocol::channel::{Content, Incoming, Parcel, Way};
use crate::protocol::text::preview;
use crate::registry::Present;

/// A connection that lasted this long was a good one, so its end counts as a first failure.
const STEADY: Duration = Duration::from_secs(30);
/// How far back a private chat is read for what came while the agent was away.
const CATCH_UP: TimeDelta = TimeDelta::days(7);

impl Channel {
    /// Never ends.
    pub(super) async fn listen(&self) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let ended = self.adapter.listen(self).await;
            if began.elapsed() > STEADY {
                failures = 0;
            }
            match &ended {
                // Sockets drop now and then, and one such is nothing to mend.
                Err(fault @ (Fault::Down(_) | Fault::Wait(_))) if failures == 0 && fault.pause(0) < STEADY => {}
                Err(fault) => self.agent.note_trouble(self.platform, Way::In, Some(problem(self.platform, fault))),
                Ok(()) => {}
            }
            sleep(ended.map_or_else(|fault| fault.pause(failures), |()| backoff(failures))).await;
            failures += 1;
        }
    }

    pub(super) fn connected(&self) -> Result<(), Fault> {
        self.journal().write(|db| db.note_connected(self.platform, self.now()))?;
        self.agent.note_trouble(self.platform, Way::In, None);
        tracing::debug!("{} is connected", self.platform.title());
        Ok(())
    }

    /// For a platform that keeps nothing for an absent bot: each address that is heard, and since when it may have written.
    pub(super) fn gaps(&self) -> Result<Vec<(String, Time)>, Fault> {
        let (present, mut gaps) = (self.agent.present(), Vec::new());
        let heard = present.contacts_on(&present.latest, self.platform).filter(|contact| contact.trust >= Trust::High);
        for address in heard.filter_map(|contact| contact.address.as_ref()) {
            let until = self.journal().read(|db| db.heard_until(self.platform, address))?;
            gaps.extend(until.map(|until| (address.clone(), until.max(self.now() - CATCH_UP))));
        }
        Ok(gaps)
    }

    /// After this the platform may forget the message. False if its sender is not heard.
    pub(super) fn take(&self, mut message: Incoming) -> Result<bool, Fault> {
        let (present, platform, now) = (self.agent.present(), self.platform, self.now());
        present.redactor.scrub(&mut message.text);
        let code = self.journal().read(|db| db.pairing_code(platform, now))?.filter(|_| !message.place.group);
        let last_word = message.text.split_whitespace().last().unwrap_or_default();
        if code.is_some_and(|code| code.eq_ignore_ascii_case(last_word)) {
            self.pair(&present, &message)?;
        } else if present.trust(platform, &message.sender)[1] < Trust::High {
            let sender = preview(&message.sender, 30);
            tracing::info!("{platform}: ignored address {sender}, which has no high or max trust in {SOCIAL}");
            return Ok(false);
        } else if !message.text.trim().is_empty() || !message.files.is_empty() {
            self.journal().write_ahead(|db| db.receive(platform, &message))?;
        }
        self.wake();
        Ok(true)
    }

    fn pair(&self, present: &Present, message: &Incoming) -> Result<(), Fault> {
        let (platform, address) = (self.platform, &message.sender);
        let outcome = match present.contact_at(&present.latest, platform, address) {
            Some(contact) if contact.trust == Trust::Max => Ok(()),
            Some(contact) => {
                Err(format!("you are in {SOCIAL} already, on line {}. Set `trust: max` there", contact.line))
            }
            None => {
                let name = format!("{} on {}", present.latest.owner.as_deref().unwrap_or("Owner"), platform.title());
                let taken = present.latest.directory.contacts.get(&name).is_some();
                let name = if taken { format!("{name} ({address})") } else { name };
                let settings = [("account", &*present.bot_account(platform)), ("address", address), ("trust", "max")];
                let add = |source: &str| Ok(edit::add_entry(source, &name, &settings));
                self.agent.registry().live.store.edit(SOCIAL, add).map_err(|error| format!("{error:#}"))
            }
        };
        let text = match outcome {
            Ok(()) => format!("You are paired as my owner.\n\n{}", words::help(platform, true)),
            Err(cause) => format!("You are not paired: {cause}."),
        };
        let reply = Parcel { to: message.place.clone(), confidential: false, content: Content::Reply(text) };
        Ok(self.journal().write_ahead(|db| {
            db.end_pairing(platform)?;
            let id = db.receive(platform, message)?;
            id.map_or(Ok(()), |id| db.settle_message(platform, id, Some(&reply), self.now()))
        })?)
    }
}
