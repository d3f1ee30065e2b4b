//! `mantisclaw chat`: a conversation in the terminal.

mod input;
mod link;
mod markdown;
mod screen;
mod slash;
mod turn;

use clap::Args;
use serde_json::json;
use tokio::signal::ctrl_c;

use self::input::{Input, Typed};
use self::link::Link;
use self::screen::Screen;
use super::client::{Client, unexpected};
use super::print;
use super::theme::{self, Ink, Theme};
use crate::home::ConfigStore;
use crate::protocol::command::Command;
use crate::protocol::desk::{DeskCommand, DeskView};
use crate::protocol::view::{Failure, Response};
use crate::protocol::{ConversationId, RunId};

#[derive(Args)]
pub struct Options {
    /// The permission level: 1 reads, 2 writes, 3 reaches outside
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=3))]
    level: Option<u8>,
    /// Go on with this conversation [default: the latest]
    #[arg(long, value_name = "ID")]
    resume: Option<Option<ConversationId>>,
    #[arg(long, env = "MANTISCLAW_THEME", value_enum, ignore_case = true, default_value_t)]
    theme: Theme,
}

struct Session {
    link: Link,
    input: Input,
    screen: Screen,
    json: bool,
    level: Option<u8>,
    /// None until the first message.
    conversation: Option<ConversationId>,
    /// So that each `/undo` goes one reply further back.
    undone: Vec<RunId>,
}

pub async fn run(client: Client, options: Options, json: bool) -> Result<(), Failure> {
    client.expect_home()?;
    // A remote agent has no folder here.
    let data = client.hub().map_or_else(|| client.home.data(), |(hub, _)| hub.home.data());
    let mut session = Session {
        input: Input::new(data.join("chat_history"))?,
        screen: Screen::new(
            options.theme.unless_refused(&client.env),
            !json && theme::can_draw(&client.env),
            &client.logs,
        ),
        link: Link::new(client),
        json,
        level: options.level,
        conversation: None,
        undone: Vec::new(),
    };
    let ended = session.converse(options.resume).await;
    session.link.close().await;
    ended
}

impl Session {
    async fn converse(&mut self, resume: Option<Option<ConversationId>>) -> Result<(), Failure> {
        if self.input.is_person() {
            self.greet().await?;
        }
        if let Some(id) = resume {
            self.resume(id).await?;
        }
        loop {
            let line = match self.read("› ", Ink::Accent)? {
                Typed::Line(line) if line.trim().is_empty() => continue,
                Typed::Line(line) => line,
                Typed::Interrupt => {
                    self.screen.note(None, "Ctrl-D or /exit leaves.");
                    continue;
                }
                Typed::End => return Ok(()),
            };
            self.remember(&line);
            #[cfg(unix)]
            let _hush = self.screen.draws.then(input::Hush::begin);
            let outcome = match slash::split(&line) {
                Some((name, _)) if ["/exit", "/quit"].contains(&&*name) => return Ok(()),
                Some((name, rest)) => tokio::select! {
                    outcome = self.slash(&name, rest) => outcome,
                    _ = ctrl_c() => Err(Failure::new("interrupted")),
                },
                None => self.turn(line.trim()).await,
            };
            match outcome {
                // A script's later lines may count on this one.
                Err(failure) if !self.input.is_person() => return Err(failure),
                Err(failure) => self.screen.note(Some(Ink::Bad), &failure.error),
                Ok(()) => {}
            }
            self.screen.gap();
        }
    }

    async fn desk(&self, command: DeskCommand) -> Result<DeskView, Failure> {
        match self.link.send(Command::Desk(command)).await? {
            Response::Desk(view) => Ok(*view),
            _ => Err(unexpected()),
        }
    }

    async fn greet(&mut self) -> Result<(), Failure> {
        let DeskView::Overview(overview) = self.desk(DeskCommand::Overview).await? else { return Err(unexpected()) };
        let home = &self.link.client.home;
        let alone = if self.link.client.address().is_some() { "" } else { " No daemon is running, so agendas wait." };
        self.screen.note(Some(Ink::Accent), &format!("{} in {}", overview.name, home.root().display()));
        self.screen.note(None, &format!("/help lists the commands.{alone}"));
        overview.problems.iter().take(3).for_each(|problem| self.screen.note(Some(Ink::Warning), &problem.to_string()));
        self.screen.gap();
        Ok(())
    }

    fn read(&mut self, prompt: &str, ink: Ink) -> anyhow::Result<Typed> {
        let prompt = (prompt.to_owned(), self.screen.style(Some(ink)).bold().apply_to(prompt).to_string());
        self.link.idle(|| self.input.read(&prompt))
    }

    fn remember(&mut self, line: &str) {
        let Client { home, env, .. } = &self.link.client;
        let config = ConfigStore::new(home.clone(), env.clone(), json!({}), false).current();
        self.input.remember(&config.redactor(&[]).text(line));
    }

    /// As the command of the same name prints it.
    fn print(&mut self, response: Response) {
        self.screen.answer(&if self.json { response.into_data().to_string() } else { print::words(&response) });
    }
}
