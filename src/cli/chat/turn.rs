//! One message and its run: the steps, the streamed reply, what it asks, and the receipt.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use indicatif::HumanBytes;
use serde_json::Value;
use tokio::signal::ctrl_c;

use super::input::{self, Typed};
use super::{Session, unexpected};
use crate::cli::print;
use crate::cli::theme::Ink;
use crate::protocol::RunId;
use crate::protocol::command::{Command, Span};
use crate::protocol::conversation::{Chat, Chatted};
use crate::protocol::desk::{DeskCommand, DeskView, Request};
use crate::protocol::dispatcher::Events;
use crate::protocol::event::{Event, Progress};
use crate::protocol::models::money;
use crate::protocol::run::Outcome;
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Receipt, Response, StepView, Why};

const FRAME: Duration = Duration::from_millis(80);
/// A daemon that stops ends its events a moment before it closes its door.
const FAREWELL: Duration = Duration::from_millis(500);
const THINKING: &str = "thinking";

impl Session {
    pub(super) async fn turn(&mut self, message: &str) -> Result<(), Failure> {
        let mut interrupt = pin!(ctrl_c());
        // Listening first, so that the run's first events are not missed.
        let events = tokio::select! {
            biased;
            _ = &mut interrupt => return Err(Failure::new("interrupted; the message was not sent")),
            events = self.link.listen() => events?,
        };
        let (conversation, level) = (self.conversation, self.level);
        let chat = Chat { message: message.into(), conversation, level, wait: false, ..Chat::default() };
        let Response::Chatted(started) = self.link.send(Command::Chat(chat)).await? else { return Err(unexpected()) };
        self.conversation = started.conversation;
        self.screen.gap();
        let ended = tokio::select! {
            ended = self.follow(started.run, events) => ended,
            _ = interrupt => self.cancel(started.run).await,
        };
        let ended = ended.and_then(|why| self.conclude(why));
        self.screen.settle();
        ended
    }

    async fn why(&self, run: RunId) -> Result<Why, Failure> {
        match self.link.send(Command::Why { run }).await? {
            Response::Why(why) => Ok(*why),
            _ => Err(unexpected()),
        }
    }

    async fn cancel(&self, run: RunId) -> Result<Why, Failure> {
        // It may have ended by itself just now, which the answer then shows.
        _ = self.link.send(Command::Cancel { run }).await;
        self.why(run).await
    }

    /// Events only say when to look: what happens next is always decided from the run's present state.
    async fn follow(&mut self, run: RunId, mut events: Events) -> Result<Why, Failure> {
        let (since, mut status) = (Instant::now(), THINKING.to_owned());
        loop {
            let mut connected = self.watch(run, &mut events, status, since).await;
            status = loop {
                if !connected {
                    events = self.link.listen().await?;
                }
                let (request, why) = (self.request(run).await?, self.why(run).await?);
                let Some(request) = request else {
                    if !why.run.outcome.is_open() {
                        return Ok(why);
                    }
                    let stalled = why.run.outcome == Outcome::Waiting && connected;
                    break if stalled { why.run.summary } else { THINKING.into() };
                };
                if !self.input.is_person() {
                    return Ok(why);
                }
                let Some(ruling) = self.ask(&request)? else { return self.cancel(run).await };
                // It may have been answered elsewhere meanwhile, and the daemon may have come or gone.
                events = self.link.listen().await?;
                match self.link.send(ruling).await {
                    Ok(_) if self.request(run).await?.is_none() => break THINKING.into(),
                    Ok(_) => {}
                    Err(failure) => self.screen.note(Some(Ink::Warning), &failure.error),
                }
                connected = false;
            };
            self.link.resume(run).await?;
        }
    }

    /// Shows the run until it ends or waits. False if the events ended first.
    async fn watch(&mut self, run: RunId, events: &mut Events, mut status: String, since: Instant) -> bool {
        let (mut frames, mut streaming) = (tokio::time::interval(FRAME), None);
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (is_here, mut spins) = (self.link.is_here().await, self.screen.draws);
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                _ = frames.tick(), if spins => {
                    self.screen.spin(&status, since);
                    continue;
                }
            };
            let Some((_, event)) = event else {
                tokio::time::sleep(FAREWELL).await;
                return false;
            };
            match &*event {
                other if other.run().is_some_and(|other| other != run) => {}
                Event::RunStarted { .. } => status = THINKING.into(),
                Event::Token { request, text, .. } => {
                    if streaming.replace(*request) != Some(*request) {
                        self.screen.settle();
                    }
                    self.screen.stream(text);
                }
                Event::Step { step, .. } if step.tool != "finish" => {
                    self.screen.settle();
                    self.screen.note((!step.ok).then_some(Ink::Warning), &step_line(step));
                }
                // In this process, a download draws its own bar.
                Event::Progress { progress } if is_here => {
                    self.screen.stop_spinning();
                    spins = self.screen.draws && progress.is_none();
                }
                Event::Progress { progress } => status = progress.as_ref().map_or(THINKING.into(), progress_words),
                Event::RunFinished { .. } | Event::RunWaiting { .. } | Event::Reset {} => return true,
                _ => {}
            }
        }
    }

    async fn request(&self, run: RunId) -> Result<Option<Request>, Failure> {
        let DeskView::Requests(all) = self.desk(DeskCommand::Requests).await? else { return Err(unexpected()) };
        Ok(all.into_iter().find(|request| request.approval.run == run))
    }

    /// None if the owner would rather cancel the run.
    fn ask(&mut self, request: &Request) -> Result<Option<Command>, Failure> {
        let id = request.approval.id;
        self.screen.settle();
        self.screen.note(Some(Ink::Warning), &print::request(request));
        input::drop_typed_ahead();
        let prompt = if request.question { "Your answer: " } else { "Allow? [y]es, for this [t]ask, [a]lways, [n]o: " };
        let ruling = loop {
            let Typed::Line(line) = self.read(prompt, Ink::Warning)? else { break None };
            let span = match line.trim().to_lowercase().as_str() {
                "" => continue,
                _ if request.question => break Some(Command::Answer { id, text: line.trim().into() }),
                "y" | "yes" => Span::Once,
                "t" | "task" => Span::Task,
                "a" | "always" => Span::Always,
                "n" | "no" => break Some(Command::Deny { id }),
                _ => continue,
            };
            break Some(Command::Approve { id, span });
        };
        self.screen.gap();
        Ok(ruling)
    }

    fn conclude(&mut self, Why { run, receipt, .. }: Why) -> Result<(), Failure> {
        let answered = matches!(run.outcome, Outcome::Done | Outcome::Quiet | Outcome::Blocked | Outcome::Continued);
        let footer = footer(run.id, run.outcome, &receipt);
        if self.json {
            let (conversation, outcome, reply) = (self.conversation, run.outcome, run.summary.clone());
            self.print(Response::Chatted(Chatted { run: run.id, conversation, outcome, reply, receipt }.into()));
        } else if answered {
            self.screen.reply(&run.summary);
        }
        self.screen.settle();
        self.screen.note(None, &footer);
        if answered || run.outcome == Outcome::Cancelled && self.input.is_person() {
            Ok(())
        } else {
            Err(Failure::new(run.summary))
        }
    }
}

fn step_line(step: &StepView) -> String {
    let args = step.args.iter().filter_map(Value::as_object).flat_map(|args| args.values());
    let subject = step.args.iter().map(|args| &args["path"]).chain(args).find_map(Value::as_str).unwrap_or_default();
    match &step.result {
        Some(cause) if !step.ok => format!("✗ {} {}: {}", step.tool, preview(subject, 60), preview(cause, 160)),
        _ => format!("✓ {} {}", step.tool, preview(subject, 60)),
    }
}

fn progress_words(Progress { what, done, total }: &Progress) -> String {
    if *total == 0 { what.clone() } else { format!("{} of {}: {what}", HumanBytes(*done), HumanBytes(*total)) }
}

/// From the journal, so that a promise that no step kept shows.
pub(super) fn footer(run: RunId, outcome: Outcome, receipt: &Receipt) -> String {
    let Receipt { changed, sent, scheduled, reached, tokens, cost, .. } = receipt;
    let lists = [("", changed), ("sent: ", sent), ("schedule: ", scheduled), ("", reached)];
    let mut parts = vec![format!("run {run} {outcome}")];
    parts.extend(
        lists.iter().flat_map(|(label, list)| list.iter().map(move |one| format!("{label}{}", preview(one, 200)))),
    );
    if parts.len() == 1 {
        parts.push("nothing changed, sent or scheduled".into());
    }
    parts.push(format!("{tokens} tokens"));
    parts.extend(cost.filter(|cost| *cost > 0.0).map(|cost| format!("cost {}", money(Some(cost)))));
    parts.join(" · ")
}
