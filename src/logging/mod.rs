//! One readable, redacted line for each `tracing` event, on standard error and in a rotating file.

mod fold;

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use chrono::Local;
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Span, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use self::fold::Fold;
use crate::protocol::{Env, Redactor};

const LONGEST_LINE: usize = 4000;
/// A file overshoots by one line at most, so four of them stay under 20 MB.
const FILE_BYTES: usize = 4_900_000;
const OLD_FILES: usize = 3;
/// Someone who waits for a command wants to hear of a download or of a model that is down.
const ALWAYS_SHOWN: [&str; 3] = ["mantisclaw::memory", "mantisclaw::llm", "mantisclaw::engine"];

#[derive(Clone)]
pub struct Logs(Arc<Mutex<Sink>>, Option<Member>);

/// The name of one of a hub's agents.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Member(String);

/// What is logged inside it goes to that member's own file.
pub fn span(member: &str) -> Span {
    tracing::error_span!(parent: None, "member", message = member)
}

struct Sink {
    screen: Box<dyn Write + Send>,
    colour: bool,
    verbose: bool,
    folder: Option<PathBuf>,
    redactor: Redactor,
    /// Each with its folder.
    members: HashMap<Member, (PathBuf, Redactor)>,
    fold: Fold<Line>,
}

#[derive(Clone, PartialEq)]
struct Line {
    level: Level,
    text: String,
    on_screen: bool,
    member: Option<Member>,
}

impl Logs {
    /// Becomes the process's subscriber, unless it has one. Without `verbose`, the screen gets little but warnings.
    pub fn install(env: &Env, verbose: bool) -> Self {
        let asked = env.get("MANTISCLAW_LOG").filter(|level| !level.is_empty()).map(|level| level.trim().parse());
        let level = asked.as_ref().and_then(|asked| asked.as_ref().ok().copied());
        let colour = io::stderr().is_terminal() && env.get("NO_COLOR").is_none_or(String::is_empty);
        let logs = Self::new(io::stderr(), colour, verbose || level.is_some());
        tracing::subscriber::set_global_default(logs.subscriber(level.unwrap_or(Level::INFO))).ok();
        if let Some(Err(_)) = asked {
            tracing::warn!("MANTISCLAW_LOG must be error, warn, info, debug or trace");
        }
        logs
    }

    fn new(screen: impl Write + Send + 'static, colour: bool, verbose: bool) -> Self {
        let (screen, (folder, redactor, members)) = (Box::new(screen), Default::default());
        Self(Arc::new(Mutex::new(Sink { screen, colour, verbose, folder, redactor, members, fold: Fold::new() })), None)
    }

    fn subscriber(&self, level: Level) -> impl Subscriber + use<> {
        let targets = Targets::new().with_target("mantisclaw", level).with_default(level.min(Level::WARN));
        tracing_subscriber::registry().with(self.clone()).with(targets)
    }

    pub fn redact_with(&self, redactor: Redactor) {
        let mut sink = self.0.lock();
        match self.1.as_ref().and_then(|member| sink.members.get_mut(member)) {
            Some((_, own)) => *own = redactor,
            None => sink.redactor = redactor,
        }
    }

    /// For the member whose lines are logged in the [`span`] of this name, and belong in `folder`.
    pub fn of_member(&self, name: &str, folder: PathBuf) -> Self {
        let member = Member(name.into());
        self.0.lock().members.entry(member.clone()).or_default().0 = folder;
        Self(self.0.clone(), Some(member))
    }

    /// For a face that draws on the terminal, and so must have a say in what else goes there.
    pub fn show_on(&self, screen: impl Write + Send + 'static) {
        self.0.lock().screen = Box::new(screen);
    }

    /// From now on, also writes to `mantisclaw.log` in `folder`.
    pub fn write_to(&self, folder: &Path) {
        self.0.lock().folder = Some(folder.to_owned());
    }

    /// Writes the counts that are still held back.
    pub fn flush(&self) {
        let mut sink = self.0.lock();
        let lines = sink.fold.drain(Instant::now());
        sink.write(lines);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logs {
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if let Some(stored) = context.span(id).filter(|stored| stored.metadata().target() == module_path!()) {
            let mut fields = Fields::default();
            span.record(&mut fields);
            stored.extensions_mut().insert(Member(fields.message));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let member = context.event_scope(event).into_iter().flatten().find_map(|span| span.extensions().get().cloned());
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        let mut sink = self.0.lock();
        let is_chatty = sink.verbose && member.is_none();
        let on_screen = is_chatty || level <= Level::WARN || ALWAYS_SHOWN.iter().any(|t| target.starts_with(t));
        // Redacted first: escaping or cutting a secret would hide it from the redactor.
        let mut text = fields.message + &fields.rest;
        sink.redactor.scrub(&mut text);
        match &member {
            Some(member) => sink.members.get(member).into_iter().for_each(|(_, redactor)| redactor.scrub(&mut text)),
            // It may come from a task that any member has started.
            None => sink.members.values().for_each(|(_, redactor)| redactor.scrub(&mut text)),
        }
        let lines = sink.fold.push(Line { level, text: one_line(text.trim()), on_screen, member }, Instant::now());
        sink.write(lines);
    }
}

impl Sink {
    /// A line that cannot be written is dropped: there is nowhere left to say so, and the work must go on.
    fn write(&mut self, lines: Vec<(Line, u64)>) {
        for (Line { level, text, on_screen, member }, times) in lines {
            let now = Local::now();
            let text = if times > 1 { format!("{text} (repeated {times} times)") } else { text };
            if on_screen {
                let (paint, reset) = if self.colour { (paint(level), "\x1b[0m") } else { ("", "") };
                let who = member.as_ref().map(|Member(name)| format!("{name}: ")).unwrap_or_default();
                let line = format!("{} {paint}{level:<5}{reset} {who}{text}\n", now.format("%H:%M:%S"));
                self.screen.write_all(line.as_bytes()).ok();
            }
            // A member's folder is not made here: its home may have been deleted since.
            let own = |member| self.members.get(&member).map(|(folder, _)| folder).filter(|folder| folder.is_dir());
            if let Some(folder) = self.folder.as_ref().map(|usual| member.and_then(own).unwrap_or(usual)) {
                append(
                    folder,
                    "mantisclaw.log",
                    FILE_BYTES,
                    &format!("{} {level:<5} {text}\n", now.format("%Y-%m-%dT%H:%M:%S%:z")),
                )
                .ok();
            }
        }
    }
}

/// Adds a line to a log that rotates through four files.
///
/// `FileRotate` panics if its folder is unusable or a file that it remembers was deleted. So the folder is tried
/// first, and each line gets a new one.
pub fn append(folder: &Path, name: &str, file_bytes: usize, line: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::read_dir(folder)?;
    // It also panics if another process rotates at the same moment, and hides that it could not open the file.
    let _turn = fs::File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
    fs::File::options().append(true).create(true).open(folder.join(name))?;
    let (path, limit) = (folder.join(name), ContentLimit::BytesSurpassed(file_bytes));
    FileRotate::new(path, AppendCount::new(OLD_FILES), limit, Compression::None, None).write_all(line.as_bytes())
}

fn paint(level: Level) -> &'static str {
    match level {
        Level::ERROR => "\x1b[31m",
        Level::WARN => "\x1b[33m",
        Level::INFO => "\x1b[32m",
        _ => "\x1b[2m",
    }
}

/// Spells out whatever could start a line, drive the terminal or reverse the direction of the text.
fn one_line(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if line.len() >= LONGEST_LINE {
            return line + "…";
        } else if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

#[derive(Default)]
struct Fields {
    message: String,
    rest: String,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.rest, " {name}={value:?}"),
        }
        .ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the screen shows of `work`, without the times.
    fn shown(verbose: bool, work: impl FnOnce(&Logs)) -> Vec<String> {
        let screen = tempfile::NamedTempFile::new().unwrap();
        let logs = Logs::new(screen.reopen().unwrap(), false, verbose);
        tracing::subscriber::with_default(logs.subscriber(Level::INFO), || work(&logs));
        logs.flush();
        fs::read_to_string(screen.path()).unwrap().lines().map(|line| line[9..].to_owned()).collect()
    }

    #[test]
    fn the_same_error_100_000_times_is_folded_into_a_count() {
        let folder = tempfile::tempdir().unwrap();
        let lines = shown(true, |logs| {
            logs.write_to(folder.path());
            (0..100_000).for_each(|_| tracing::error!("no answer"));
        });
        assert_eq!(lines[2..], ["ERROR no answer", "ERROR no answer (repeated 99997 times)"]);
        assert_eq!(fs::read_to_string(folder.path().join("mantisclaw.log")).unwrap().lines().count(), 4);
    }

    #[test]
    fn the_files_rotate_and_stay_under_20_mb() {
        let folder = tempfile::tempdir().unwrap();
        let line = "x".repeat(50_000);
        (0..600).for_each(|_| append(folder.path(), "mantisclaw.log", FILE_BYTES, &line).unwrap());
        let sizes = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!((14_000_000..20_000_000).contains(&sizes.sum::<u64>()));
    }

    #[test]
    fn a_line_holds_no_secret_and_cannot_forge_another() {
        let lines = shown(true, |logs| {
            logs.redact_with(Redactor::new(["tulip\n4711"]));
            tracing::warn!(key = "tulip\n4711", "a\n12:00:00 INFO b\x1b[2J");
        });
        assert_eq!(lines, [r"WARN  a\n12:00:00 INFO b\u{1b}[2J key=[redacted]"]);
    }

    #[test]
    fn a_quiet_command_shows_only_warnings_and_news_of_the_model() {
        let lines = shown(false, |_| {
            tracing::info!("tick");
            tracing::info!(target: "mantisclaw::engine::fetch", "downloading");
            tracing::info!(target: "hyper", "connected");
            tracing::warn!(target: "hyper", "reset");
        });
        assert_eq!(lines, ["INFO  downloading", "WARN  reset"]);
    }

    #[test]
    fn a_log_folder_that_cannot_be_written_stops_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = shown(true, |logs| {
            logs.write_to(&file.path().join("logs"));
            tracing::info!("still here");
        });
        assert_eq!(lines, ["INFO  still here"]);
    }
}
