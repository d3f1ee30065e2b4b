//! `mantisclaw top`: the agent at a glance, in a terminal.

mod draw;
mod sight;

use std::io::IsTerminal;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use tokio::sync::mpsc::{self, UnboundedSender};

use self::sight::Sight;
use super::client::Client;
use super::theme::{self, Theme};
use super::{daemon, print};
use crate::protocol::RunId;
use crate::protocol::command::{Command, Span};
use crate::protocol::desk::{DeskCommand, DeskView};
use crate::protocol::dispatcher::Answer;
use crate::protocol::view::{Failure, Response, State};

/// A reason to draw again.
enum News {
    Terminal(Event),
    TerminalGone,
    Sight(Result<Box<Sight>, Failure>),
    Answer(Box<Answer>),
}

#[derive(Clone, Copy, PartialEq)]
enum Pane {
    Requests,
    Agendas,
    Runs,
}

/// One thing in full. Keys that act work only here, so that a list which moves cannot misdirect them.
struct Page {
    subject: Subject,
    text: String,
    scroll: u16,
}

enum Subject {
    Call(i64),
    Question(i64),
    Agenda { name: String, paused: bool },
    Run(RunId),
}

struct Top {
    client: Client,
    news: UnboundedSender<News>,
    theme: Theme,
    sight: Option<Box<Sight>>,
    /// Why the sight is out of date.
    trouble: Option<String>,
    /// What the last key brought about.
    said: Option<String>,
    pane: Pane,
    tables: [TableState; 3],
    page: Option<Page>,
}

pub async fn run(client: Client, theme: Theme) -> Result<(), Failure> {
    client.expect_home()?;
    if !theme::can_draw(&client.env) || !std::io::stdin().is_terminal() {
        return Err(Failure::wrong_call("top needs a terminal (with ssh, add -t); `mantisclaw status` prints once"));
    }
    let mut signal = std::pin::pin!(daemon::signals()?);
    let (news, mut inbox) = mpsc::unbounded_channel();
    let mut terminal = ratatui::try_init().map_err(Failure::new)?;
    client.logs.show_on(std::io::sink());
    tokio::spawn(sight::watch(client.clone(), news.clone()));
    let keys = news.clone();
    std::thread::spawn(move || {
        while event::read().is_ok_and(|event| keys.send(News::Terminal(event)).is_ok()) {}
        _ = keys.send(News::TerminalGone);
    });
    let (theme, tables) = (theme.unless_refused(&client.env), [TableState::new().with_selected(0); 3]);
    let mut top =
        Top { client, news, theme, sight: None, trouble: None, said: None, pane: Pane::Runs, tables, page: None };
    let ended = loop {
        if let Err(error) = terminal.draw(|frame| top.draw(frame)) {
            break Err(Failure::new(error));
        }
        let news = tokio::select! {
            news = inbox.recv() => news,
            () = &mut signal => None,
        };
        if !news.is_some_and(|news| top.take(news)) {
            break Ok(());
        }
    };
    _ = ratatui::try_restore();
    ended
}

impl Top {
    /// False to leave.
    fn take(&mut self, news: News) -> bool {
        match news {
            News::Terminal(Event::Key(key)) if !key.is_release() => return self.press(key),
            News::Terminal(_) => {}
            News::TerminalGone => return false,
            News::Sight(Ok(sight)) => {
                let asked = |sight: &Sight| !sight.requests.is_empty();
                self.pane = match (self.sight.as_deref().is_some_and(asked), asked(&sight)) {
                    (false, true) => Pane::Requests,
                    (_, false) if self.pane == Pane::Requests => Pane::Runs,
                    _ => self.pane,
                };
                (self.sight, self.trouble) = (Some(sight), None);
            }
            News::Sight(Err(failure)) => self.trouble = Some(failure.error),
            News::Answer(answer) => match *answer {
                Ok(Response::Why(why)) => self.open(Subject::Run(why.run.id), print::words(&Response::Why(why))),
                Ok(Response::Desk(view)) => {
                    self.said = if let DeskView::Pause(words) = *view { Some(words) } else { None };
                }
                Ok(response) => self.said = Some(print::words(&response)),
                Err(failure) => self.said = Some(failure.error),
            },
        }
        true
    }

    fn press(&mut self, key: KeyEvent) -> bool {
        self.said = None;
        let step = match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('q') | KeyCode::Esc => return self.page.take().is_some(),
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::PageUp => -10,
            KeyCode::PageDown => 10,
            KeyCode::Home => i16::MIN,
            KeyCode::End => i16::MAX,
            _ => 0,
        };
        match (&mut self.page, key.code) {
            (Some(page), _) if step != 0 => page.scroll = page.scroll.saturating_add_signed(step),
            (Some(page), KeyCode::Char(letter)) if key.modifiers.is_empty() => {
                if let Some(command) = page.subject.command(letter) {
                    self.page = None;
                    self.send(command);
                }
            }
            (Some(_), _) => {}
            (None, KeyCode::Tab) => {
                self.pane = match self.pane {
                    Pane::Runs if self.sight.as_ref().is_some_and(|sight| !sight.requests.is_empty()) => Pane::Requests,
                    Pane::Runs | Pane::Requests => Pane::Agendas,
                    Pane::Agendas => Pane::Runs,
                }
            }
            (None, KeyCode::Enter) => _ = self.open_chosen(),
            (None, _) => {
                let table = &mut self.tables[self.pane as usize];
                table.select(Some(table.selected().unwrap_or(0).saturating_add_signed(step.into())));
            }
        }
        true
    }

    fn open(&mut self, subject: Subject, text: String) {
        self.page = Some(Page { subject, text: print::inert(&text).replace('\t', "    "), scroll: 0 });
    }

    fn open_chosen(&mut self) -> Option<()> {
        let (sight, row) = (self.sight.as_ref()?, self.tables[self.pane as usize].selected()?);
        match self.pane {
            Pane::Runs => self.send(Command::Why { run: sight.runs.get(row)?.id }),
            Pane::Requests => {
                let request = sight.requests.get(row)?;
                let subject = if request.question { Subject::Question } else { Subject::Call };
                let head = format!("Run {} of {}\n\n", request.approval.run, request.approval.agenda);
                self.open(subject(request.approval.id), head + &print::request(request));
            }
            Pane::Agendas => {
                let agenda = sight.status.agendas.get(row)?;
                let text = format!("{} is {}.\n\nWoken by: {}", agenda.name, agenda.state, agenda.wakes);
                self.open(Subject::Agenda { name: agenda.name.clone(), paused: agenda.state == State::Paused }, text);
            }
        }
        Some(())
    }

    /// Keys go on working while it is under way.
    fn send(&self, command: Command) {
        let (client, news) = (self.client.clone(), self.news.clone());
        tokio::spawn(async move { _ = news.send(News::Answer(client.send(command).await.into())) });
    }
}

impl Subject {
    fn keys(&self) -> String {
        match self {
            Self::Call(_) => "y approve  n deny".into(),
            Self::Question(id) => format!("n decline  `mantisclaw answer {id} TEXT` answers"),
            Self::Agenda { paused: true, .. } => "p resume".into(),
            Self::Agenda { paused: false, .. } => "p pause".into(),
            Self::Run(_) => "c cancel".into(),
        }
    }

    fn command(&self, key: char) -> Option<Command> {
        Some(match (self, key) {
            (&Self::Call(id), 'y') => Command::Approve { id, span: Span::Once },
            (&(Self::Call(id) | Self::Question(id)), 'n') => Command::Deny { id },
            (Self::Agenda { name, paused }, 'p') => {
                Command::Desk(DeskCommand::Pause { agenda: name.clone(), paused: !paused })
            }
            (&Self::Run(run), 'c') => Command::Cancel { run },
            _ => return None,
        })
    }
}
