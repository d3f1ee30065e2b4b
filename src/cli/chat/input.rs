//! What the owner types, or pipes in.

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Context, Editor};

use super::slash;
use crate::protocol::text::decode;

const HISTORY: usize = 1000;

pub enum Typed {
    Line(String),
    Interrupt,
    End,
}

pub struct Input {
    /// None for a pipe.
    editor: Option<Editor<Slashes, FileHistory>>,
    history: PathBuf,
}

impl Input {
    pub fn new(history: PathBuf) -> anyhow::Result<Self> {
        if !io::stdin().is_terminal() {
            return Ok(Self { editor: None, history });
        }
        let config = Config::builder()
            .max_history_size(HISTORY)?
            .history_ignore_space(true)
            .completion_type(CompletionType::List)
            .behavior(if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm });
        let mut editor = Editor::with_config(config.build())?;
        editor.set_helper(Some(Slashes));
        // There is none before the first chat.
        _ = editor.load_history(&history);
        Ok(Self { editor: Some(editor), history })
    }

    pub fn is_person(&self) -> bool {
        self.editor.is_some()
    }

    /// Blocks. The prompt is given plain and painted.
    pub fn read(&mut self, prompt: &(String, String)) -> anyhow::Result<Typed> {
        let Some(editor) = &mut self.editor else {
            let mut line = Vec::new();
            let ended = io::stdin().lock().read_until(b'\n', &mut line)? == 0;
            return Ok(if ended { Typed::End } else { Typed::Line(decode(&line).0.into()) });
        };
        let mut text = String::new();
        loop {
            match if text.is_empty() { editor.readline(prompt) } else { editor.readline("  ") } {
                Ok(line) => match line.strip_suffix('\\') {
                    Some(start) => text = text + start + "\n",
                    None => return Ok(Typed::Line(text + &line)),
                },
                Err(ReadlineError::Interrupted) => return Ok(Typed::Interrupt),
                Err(ReadlineError::Eof) => return Ok(Typed::End),
                Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                    crate::cli::err("That was not UTF-8 text, so the line was dropped.\n");
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub fn remember(&mut self, line: &str) {
        if let Some(editor) = &mut self.editor
            && let Err(error) = editor.add_history_entry(line).and_then(|_| editor.append_history(&self.history))
        {
            tracing::warn!("cannot keep the history in {}: {error}", self.history.display());
        }
    }
}

/// Keys pressed before a question was shown are no answer to it.
pub fn drop_typed_ahead() {
    #[cfg(unix)]
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
}

/// While it lives, keys wait unseen for the next prompt, so that they do not move the cursor under a reply.
#[cfg(unix)]
pub struct Hush(rustix::termios::Termios);

#[cfg(unix)]
impl Hush {
    pub fn begin() -> Option<Self> {
        let before = rustix::termios::tcgetattr(io::stdin()).ok()?;
        let mut quiet = before.clone();
        quiet.local_modes.remove(rustix::termios::LocalModes::ECHO);
        rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &quiet).ok()?;
        Some(Self(before))
    }
}

#[cfg(unix)]
impl Drop for Hush {
    fn drop(&mut self) {
        _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &self.0);
    }
}

struct Slashes;

impl Completer for Slashes {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let fits = |name: &&str| at > 0 && name.starts_with(&line[..at]);
        Ok((0, slash::names().filter(fits).map(String::from).collect()))
    }
}

impl rustyline::hint::Hinter for Slashes {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Slashes {}
impl rustyline::validate::Validator for Slashes {}
impl rustyline::Helper for Slashes {}
