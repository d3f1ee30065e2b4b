//! What the chat prints. On a terminal, the unfinished end of a reply and a spinner stay below the rest.

use std::borrow::Cow;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Instant;

use console::{Style, Term};
use parking_lot::Mutex;

use super::markdown;
use crate::cli::print::{inert, lines};
use crate::cli::theme::{Ink, Theme};
use crate::logging::Logs;
use crate::protocol::text::preview;

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub struct Screen {
    pub theme: Theme,
    /// False for a pipe, which gets only the replies, as they were written. All else then goes to standard error.
    pub draws: bool,
    paper: Paper,
    /// The model's text so far, and how much of it is printed for good.
    text: String,
    printed: usize,
}

/// Standard output, which remembers how many of its last lines are there only for now.
#[derive(Clone, Default)]
struct Paper(Arc<Mutex<usize>>);

impl Paper {
    /// Both take the place of the passing lines. A closed pipe is no error.
    fn print(&self, lasting: &str, passing: &[Cow<'_, str>]) {
        let (term, mut drawn) = (Term::buffered_stdout(), self.0.lock());
        if let Some(above) = std::mem::replace(&mut *drawn, passing.len()).checked_sub(1) {
            _ = term.move_cursor_up(above).and_then(|()| term.clear_to_end_of_screen());
        }
        _ = term.write_str(&format!("{lasting}{}", passing.join("\n"))).and_then(|()| term.flush());
    }
}

impl io::Write for Paper {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.print(&String::from_utf8_lossy(line), &[]);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Screen {
    pub fn new(theme: Theme, draws: bool, logs: &Logs) -> Self {
        // On Windows, asking is what makes the console understand escapes.
        console::colors_enabled();
        let paper = Paper::default();
        if draws && io::stderr().is_terminal() {
            logs.show_on(paper.clone());
        }
        Self { theme, draws, paper, text: String::new(), printed: 0 }
    }

    pub fn style(&self, ink: Option<Ink>) -> Style {
        let style = Style::new().force_styling(self.draws);
        ink.map_or(style.clone().dim(), |ink| self.theme.tint(style.clone(), ink))
    }

    /// What a command answered.
    pub fn answer(&mut self, text: &str) {
        self.paper.print(&lines(inert(text).lines()), &[]);
    }

    /// A word from the program, not from the model. It is dim without an ink.
    pub fn note(&mut self, ink: Option<Ink>, text: &str) {
        if !self.draws {
            return crate::cli::err(&format!("{text}\n"));
        }
        let style = self.style(ink);
        self.paper.print(&lines(inert(text).lines().map(|line| style.apply_to(line))), &[]);
    }

    pub fn gap(&mut self) {
        if self.draws {
            self.answer("\n");
        }
    }

    pub fn stream(&mut self, text: &str) {
        self.text += text;
    }

    /// Prints the rest of the model's text, as no more of it will come.
    pub fn settle(&mut self) {
        if self.draws {
            let rest = self.take_up_to(self.text.len());
            self.paper.print(&rest, &[]);
        }
        (self.text, self.printed) = Default::default();
    }

    /// The reply has the last word over what was streamed.
    pub fn reply(&mut self, reply: &str) {
        if !self.draws {
            self.answer(reply);
            return self.settle();
        }
        let printed = self.text[..self.printed].trim();
        (self.text, self.printed) = (reply.trim_start().strip_prefix(printed).unwrap_or(reply).into(), 0);
        self.settle();
    }

    pub fn spin(&mut self, status: &str, since: Instant) {
        let (rows, columns) = Term::stdout().size();
        let finished = self.take_up_to(self.printed + markdown::finished(&self.text[self.printed..]));
        let (mut open, elapsed) = (self.render(self.text.len()), since.elapsed());
        let frame = self.style(Some(Ink::Accent)).apply_to(FRAMES[(elapsed.as_millis() / 80 % 10) as usize]);
        let words = format!("{} · {}s · Ctrl-C cancels", preview(status, 200), elapsed.as_secs());
        open.push(format!("{frame} {}", self.style(None).apply_to(words)));
        // A line that wraps or scrolls away could not be erased.
        let seen = &open[open.len().saturating_sub(usize::from(rows.max(2)) - 1)..];
        let cut = |line| console::truncate_str(line, usize::from(columns.max(2)) - 1, "…");
        self.paper.print(&finished, &seen.iter().map(String::as_str).map(cut).collect::<Vec<_>>());
    }

    pub fn stop_spinning(&mut self) {
        self.paper.print("", &[]);
    }

    fn render(&self, end: usize) -> Vec<String> {
        markdown::render(
            &self.text[self.printed..end],
            usize::from(Term::stdout().size().1).saturating_sub(1),
            self.theme,
        )
    }

    /// The lines up to there, which then count as printed.
    fn take_up_to(&mut self, end: usize) -> String {
        let mut block = self.render(end);
        block.extend((!block.is_empty()).then(String::new));
        self.printed = end;
        lines(block)
    }
}
