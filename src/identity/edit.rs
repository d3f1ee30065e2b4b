//! The changes that the runtime makes to an agenda file: text in, text out, and no other byte changes.

use chrono::{NaiveDateTime, SecondsFormat};
use chrono_tz::Tz;

pub use super::outline::SCHEDULED;
use super::outline::{self, Outline};
use super::schedule::instant;
use super::{CHAT, Identity, Rules, Schedule, Sources, quoted};
use crate::markdown::{Document, unquote};
use crate::protocol::RunId;
use crate::protocol::text::preview;

/// Ticks the task's box and adds or replaces `<!-- run N -->`. None if that open task is not there.
pub fn tick(source: &str, agenda: &str, task_key: &str, run: RunId) -> Option<String> {
    let document = Document::parse(source);
    // In hook.md an agenda may also stand under another heading, or none.
    let parts = [1, 3].into_iter().flat_map(|level| document.sections(level));
    let parts = parts.map(|part| (part.heading.map_or(outline::HOOK, |heading| &heading.text), part));
    let wanted = agenda.to_lowercase();
    let mut sections = Outline::of(&document).agendas.into_iter().chain(parts);
    let (_, section) = sections.find(|(name, _)| name.to_lowercase() == wanted)?;
    let task = outline::tasks(section.lines).into_iter().find(|task| task.key == task_key && !task.checkbox.done)?;

    let end = task.line.span.end;
    let mark = match task.mark() {
        Some((_, comment)) => (comment.span.clone(), format!("<!-- run {run} -->")),
        None => (end..end, format!(" <!-- run {run} -->")),
    };
    let mut edits = [mark, (task.checkbox.span.clone(), "x".into())];
    edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    let mut text = source.to_owned();
    for (span, new) in edits {
        text.replace_range(span, &new);
    }
    Some(text)
}

#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    Task(&'a str),
    Message(&'a str),
}

/// The heading that [`schedule`] makes of `name`: one short line without markup.
pub fn heading(name: &str) -> String {
    preview(&name.replace(|c| "<>`#*\\\"“”„«»".contains(c), " "), 80).trim_matches(['\'', '‘', '’', ' ']).into()
}

/// Appends an agenda that is marked as the agent's. `name` and the work's text stay text, whatever they hold.
pub fn schedule(source: &str, name: &str, when: &Schedule, zone: Tz, work: Work<'_>) -> Result<String, String> {
    let name = heading(name);
    let read = |text: &str| {
        Identity::parse(&Sources { agenda: text.into(), ..Sources::default() }, &Rules { zone, tools: &[] })
    };
    let before = read(source);
    if name.is_empty() || name.eq_ignore_ascii_case(CHAT) || before.agenda(&name).is_some() {
        return Err(format!("The name {} is empty or taken. Choose another.", quoted(&name)));
    }
    let (text, body) = work_lines(work);
    if text.is_empty() {
        return Err("There is nothing to schedule. Give a task or a message.".into());
    }

    let result = append(source, &format!("## {name} <!-- {SCHEDULED} -->\n{}{body}\n", clock_lines(when, zone)));

    let after = read(&result);
    let says_the_same = after.agenda(&name).filter(|added| !added.held).is_some_and(|added| match work {
        Work::Task(_) => matches!(&added.tasks[..], [task] if task.text == text),
        Work::Message(_) => added.message.as_ref() == Some(&text),
    });
    let kept = before.agendas.iter().zip(&after.agendas).all(|(old, new)| old.name == new.name);
    if after.complete && says_the_same && kept && after.agendas.len() == before.agendas.len() + 1 {
        return Ok(result);
    }
    let new = after.problems.iter().find(|problem| !before.problems.contains(problem));
    Err(match new.or(after.problems.first()) {
        Some(problem) => format!("The agenda file cannot take another section. {problem}"),
        None => "The agenda file would not read this back as written. Word it more plainly.".into(),
    })
}

/// Adds an account or a contact.
pub fn add_entry(source: &str, id: &str, settings: &[(&str, &str)]) -> String {
    let lines = settings.iter().map(|(key, value)| format!("- {key}: {}\n", preview(value, usize::MAX)));
    append(source, &format!("### {}\n{}", heading(id), String::from_iter(lines)))
}

/// After a blank line, and outside any comment or fence that was left open.
pub fn append(source: &str, section: &str) -> String {
    let mut addition = String::new();
    if !source.is_empty() && !source.ends_with(['\n', '\r']) {
        addition.push('\n');
    }
    addition.extend(Document::parse(source).unclosed.map(|open| open.closer + "\n"));
    if !source.is_empty() {
        addition.push('\n');
    }
    source.to_owned() + &(addition + section).replace('\n', line_ending(source))
}

/// Removes an agenda that [`schedule`] added.
pub fn unschedule(source: &str, name: &str) -> Result<String, String> {
    let document = Document::parse(source);
    let scheduled: Vec<_> = document.sections(2).into_iter().filter(outline::is_scheduled).collect();
    let wanted = heading(name).to_lowercase();
    let Some(section) = scheduled.iter().find(|section| heading(section.title()).to_lowercase() == wanted) else {
        let names: Vec<_> = scheduled.iter().map(|section| quoted(section.title())).collect();
        let others =
            if names.is_empty() { "There are none.".into() } else { format!("There are: {}.", names.join(", ")) };
        return Err(format!("{} is not one of the agendas that the agent scheduled. {others}", quoted(name)));
    };
    let (mut start, rest) = (&source[..section.span.start], &source[section.span.end..]);
    let ending = line_ending(source);
    if rest.is_empty() && start.ends_with(&ending.repeat(2)) {
        start = &start[..start.len() - ending.len()];
    }
    Ok([start, rest].concat())
}

pub fn line_ending(source: &str) -> &'static str {
    match source.find(['\r', '\n']).map(|at| &source.as_bytes()[at..]) {
        Some([b'\r', b'\n', ..]) => "\r\n",
        Some([b'\r', ..]) => "\r",
        _ => "\n",
    }
}

/// The zone is written out, so that a later change of the default moves nothing.
pub fn clock_lines(when: &Schedule, zone: Tz) -> String {
    match when {
        Schedule::Cron(cron) => format!("- {when}\n- timezone: {}\n", cron.zone()),
        Schedule::Every(_) => format!("- {when}\n"),
        Schedule::At(time) => {
            let zoned = time.with_timezone(&zone);
            let local: NaiveDateTime = zoned.naive_local();
            // An hour that the clocks repeat needs its offset.
            let shown = if instant(local, zone) == Some(*time) {
                local.format("%Y-%m-%d %H:%M:%S").to_string()
            } else {
                zoned.to_rfc3339_opts(SecondsFormat::Secs, false)
            };
            format!("- at: {shown}\n- timezone: {zone}\n")
        }
    }
}

/// The text as it will be read back, and the lines that hold it.
fn work_lines(work: Work<'_>) -> (String, String) {
    match work {
        Work::Task(text) => {
            let text = preview(text, usize::MAX);
            let line = format!("- [ ] {}", text.replace("<!--", "\\<!--"));
            (text, line)
        }
        Work::Message(text) => {
            let text = text.replace("\r\n", "\n").replace(|c: char| c.is_control() && c != '\n' && c != '\t', " ");
            let mut text = text.as_str();
            while unquote(text) != text {
                text = unquote(text);
            }
            if !text.contains(['\n', '<', '\u{a0}']) {
                return (text.into(), format!("- message: {text}"));
            }
            let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest.max(2) + 1);
            (text.into(), format!("- message:\n  {fence}\n  {}\n  {fence}", text.replace('\n', "\n  ")))
        }
    }
}
