//! Sends what is queued: part by part, in order within a chat, and no faster than the platform allows.

use std::collections::HashMap;
use std::time::Duration;

use chrono::TimeDelta;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::adapter::{Button, Fault, Outgoing, REFUSAL};
use super::format::{self, Part};
use super::typing::Marks;
use super::{Channel, problem, words};
use crate::identity::{SOCIAL, Trust};
use crate::journal::{Result, Unanswered, Unsent};
use crate::protocol::Problem;
use crate::protocol::channel::{Content, Incoming, Parcel, Way};
use crate::protocol::command::Command;
use crate::protocol::effect::hash;
use crate::protocol::run::{Cause, Outcome};
use crate::protocol::view::Response;
use crate::registry::Present;

/// A message that the platform refuses, or whose reader is no longer trusted, is given up at this age.
const HOPE: TimeDelta = TimeDelta::days(3);
const AFTER_REFUSAL: Duration = Duration::from_secs(1);

pub struct Courier<'a> {
    channel: &'a Channel,
    /// Until when each chat must be left alone.
    rests: HashMap<String, Instant>,
    /// By parcel. These are set aside, so that they hold up no other.
    refusals: HashMap<i64, Refusal>,
    outage: Option<Outage>,
    marks: Marks,
}

struct Refusal {
    chat: String,
    fault: Fault,
    retry: Instant,
}

struct Outage {
    fault: Fault,
    retry: Instant,
    failures: u32,
}

impl<'a> Courier<'a> {
    pub fn new(channel: &'a Channel) -> Self {
        Self { channel, rests: HashMap::new(), refusals: HashMap::new(), outage: None, marks: Marks::default() }
    }

    /// A message that is on its way when `stop` comes is seen through.
    pub async fn serve(&mut self, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            // A journal that fails is reported by the heartbeat, whose next tick is a reason to try again.
            let (next, busy) = self.round().await.unwrap_or_default();
            let again = if self.outage.is_none() { self.marks.show(self.channel, busy).await } else { None };
            let next = next.into_iter().chain(again).min();
            tokio::select! {
                () = stop.cancelled() => {}
                () = self.channel.posted.notified() => {}
                () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            }
        }
    }

    /// Until nothing more can be sent by the deadline, or the platform fails.
    pub async fn flush(&mut self, deadline: Instant) {
        while let Ok((Some(next), _)) = self.round().await
            && next < deadline
            && self.outage.as_ref().is_none_or(|outage| matches!(outage.fault, Fault::Wait(_)))
        {
            sleep_until(next).await;
        }
    }

    /// Sends one part at most. Returns when to go on, and the messages that are being worked on.
    async fn round(&mut self) -> Result<(Option<Instant>, Vec<(i64, Incoming)>)> {
        let busy = self.collect_replies().await?;
        let next = match self.outage.as_ref().map(|outage| outage.retry) {
            Some(retry) if retry > Instant::now() => Some(retry),
            // What could not be noted as sent would be sent again and again.
            _ if self.channel.journal().trouble().is_some() => None,
            _ => self.send_next().await?,
        };
        self.channel.agent.note_trouble(self.channel.platform, Way::Out, self.trouble());
        Ok((next, busy))
    }

    /// Queues the answer of each run that has ended.
    async fn collect_replies(&self) -> Result<Vec<(i64, Incoming)>> {
        let (channel, journal, mut busy) = (self.channel, self.channel.journal(), Vec::new());
        for Unanswered { id, message, run } in journal.read(|db| db.unanswered(channel.platform))? {
            let run = run.map(|run| journal.read(|db| db.find_run(run))).transpose()?.flatten();
            let Some(run) = run.filter(|run| run.outcome != Outcome::Running) else {
                busy.push((id, message));
                continue;
            };
            let confidential = run.order.cause == Cause::Owner;
            let content = match run.outcome {
                Outcome::Waiting => continue,
                Outcome::Done if !confidential => Content::Reply(run.summary),
                _ if !confidential => Content::Reply(words::NO_ANSWER.into()),
                _ => match channel.agent.dispatch(Command::Why { run: run.id }).await {
                    Ok(Response::Why(why)) => Content::Answer { receipt: words::receipt(&why), text: run.summary },
                    _ => Content::Reply(run.summary),
                },
            };
            let reply = Parcel { to: message.place, confidential, content };
            journal.write(|db| db.settle_message(channel.platform, id, Some(&reply), channel.now()))?;
        }
        Ok(busy)
    }

    async fn send_next(&mut self) -> Result<Option<Instant>> {
        let (channel, now) = (self.channel, Instant::now());
        let unsent = channel.journal().read(|db| db.unsent(channel.platform))?;
        self.rests.retain(|_, until| *until > now);
        self.refusals.retain(|id, _| unsent.iter().any(|one| one.id == *id));
        let mut next = None;
        for one in &unsent {
            let present = channel.agent.present();
            let trusted = self.is_trusted(&present, &one.parcel);
            if (!trusted || self.refusals.contains_key(&one.id)) && channel.now() - one.at > HOPE {
                tracing::warn!("{}: gave up a message to {} after three days", channel.platform, one.parcel.to.chat);
                return channel.journal().write(|db| db.drop_parcel(one.id)).map(|()| Some(now));
            }
            let retry = self.refusals.get(&one.id).map(|refusal| &refusal.retry);
            match self.rests.get(&one.parcel.to.chat).max(retry) {
                _ if !trusted || !self.is_in_hours(&present, &one.parcel) => {}
                Some(&until) if until > now => next = next.into_iter().chain([until]).min(),
                _ => return self.send(one).await.map(|()| Some(Instant::now())),
            }
        }
        self.outage = None;
        Ok(next)
    }

    fn is_trusted(&self, present: &Present, parcel: &Parcel) -> bool {
        let needed = if parcel.confidential { Trust::Max } else { Trust::Low };
        parcel.to.group || present.trust(self.channel.platform, &parcel.to.chat)[0] >= needed
    }

    /// A message that an outage held up must not arrive at night.
    fn is_in_hours(&self, present: &Present, parcel: &Parcel) -> bool {
        let agenda = match &parcel.content {
            Content::Letter { agenda, .. } | Content::Request { agenda, .. } => present.identity.agenda(agenda),
            Content::Reply(_) | Content::Answer { .. } => None,
        };
        let now = self.channel.now();
        agenda.and_then(|agenda| agenda.hours.as_ref()).is_none_or(|hours| hours.next_open(now) <= now)
    }

    /// No parts for a request that was dealt with elsewhere.
    fn compose(&self, content: &Content) -> Result<(Vec<Part>, Vec<Button>)> {
        let platform = self.channel.platform;
        Ok(match content {
            Content::Reply(text) | Content::Letter { text, .. } => (format::parts(platform, text, ""), Vec::new()),
            Content::Answer { text, receipt } => (format::parts(platform, text, receipt), Vec::new()),
            Content::Request { id, .. } => match self.channel.journal().read(|db| db.asked(*id))? {
                Some(asked) if asked.is_pending(self.channel.now()) => {
                    let (text, buttons) = words::request(platform, &asked);
                    (format::parts(platform, &text, ""), buttons)
                }
                _ => Default::default(),
            },
        })
    }

    async fn send(&mut self, one: &Unsent) -> Result<()> {
        let (channel, Parcel { to, content, .. }) = (self.channel, &one.parcel);
        let ((parts, buttons), number) = (self.compose(content)?, one.sent as usize);
        let Some(part) = parts.get(number) else { return channel.journal().write(|db| db.drop_parcel(one.id)) };
        let is_last = number + 1 == parts.len();
        let nonce = hash(format!("{} {} {number}", one.at, one.id));
        let message = Outgoing { part, buttons: if is_last { &buttons } else { &[] }, nonce: &nonce };
        let (sent, now) = (channel.adapter.send(to, &message).await, Instant::now());
        let failures = self.outage.take().map_or(0, |outage| outage.failures + 1);
        match sent {
            Ok(rest) => {
                self.rests.insert(to.chat.clone(), now + rest);
                self.refusals.remove(&one.id);
                // The chat takes messages again, as when the bot was unblocked.
                self.refusals.values_mut().filter(|other| other.chat == to.chat).for_each(|other| other.retry = now);
                return self.note_sent(one, is_last);
            }
            Err(fault @ Fault::Refused(_)) => {
                self.rests.insert(to.chat.clone(), now + AFTER_REFUSAL);
                self.refusals.insert(one.id, Refusal { chat: to.chat.clone(), fault, retry: now + REFUSAL });
            }
            Err(fault) => self.outage = Some(Outage { retry: now + fault.pause(failures), fault, failures }),
        }
        Ok(())
    }

    fn note_sent(&self, one: &Unsent, is_last: bool) -> Result<()> {
        let (channel, Parcel { to, content, .. }) = (self.channel, &one.parcel);
        if !is_last {
            return channel.journal().write_ahead(|db| db.note_part_sent(one.id));
        }
        let ([trust, _], now) = (channel.agent.present().trust(channel.platform, &to.chat), channel.now());
        let joins = matches!(content, Content::Letter { .. }) && trust >= Trust::High;
        let conversation = joins.then(|| channel.conversation(to, trust == Trust::Max)).transpose()?;
        channel.journal().write_ahead(|db| {
            if let (Some(conversation), Content::Letter { run, agenda, text }) = (conversation, content) {
                let label = if trust == Trust::Max {
                    format!("(sent by {agenda} in run {run})")
                } else {
                    "(sent unasked)".into()
                };
                db.add_unasked_turn(conversation, *run, &label, text, now)?;
            }
            let request = if let Content::Request { id, .. } = content { Some(*id) } else { None };
            db.set_last_request(channel.platform, &to.chat, request, now)?;
            db.drop_parcel(one.id)
        })
    }

    fn trouble(&self) -> Option<Problem> {
        let platform = self.channel.platform;
        let outage = self.outage.as_ref().filter(|outage| !matches!(outage.fault, Fault::Wait(wait) if wait < REFUSAL));
        let refusal = self.refusals.iter().min_by_key(|(id, _)| **id).map(|(_, Refusal { chat, fault, .. })| {
            let advice = "Check the address, and that they have written to the bot and not blocked it.";
            Problem::new(SOCIAL, None, format!("A message to {chat} waits. {} {fault}. {advice}", platform.title()))
        });
        outage.map(|outage| problem(platform, &outage.fault)).or(refusal)
    }
}
