//! How each platform writes marks, and text that must stay text.

use std::ops::Range;

use linkify::{LinkFinder, LinkKind};

use super::rich::{Mark, Rich};
use crate::protocol::channel::Platform::{self, Discord, Slack, Telegram};

/// Neither Discord nor Slack can escape a fence, so this goes between its backticks.
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub fn render(platform: Platform, rich: &Rich, range: Range<usize>) -> String {
    let (mut out, mut open) = (String::new(), Vec::<&Mark>::new());
    for (text, marks) in rich.stretches(range).chain([("", &[][..])]) {
        let marks = usable(platform, text, marks);
        let kept = open.iter().zip(&marks).take_while(|(open, mark)| open == mark).count();
        for mark in open.drain(kept..).rev() {
            // In Markdown, a mark does not close after a space.
            let at = if platform == Telegram || matches!(mark, Mark::Pre(_) | Mark::Code) {
                out.len()
            } else {
                out.trim_end().len()
            };
            out.insert_str(at, &ends(platform, mark)[1]);
        }
        out.extend(marks[kept..].iter().map(|mark| std::mem::take(&mut ends(platform, mark)[0])));
        open = marks;
        let is_code = open.iter().any(|mark| matches!(mark, Mark::Pre(_) | Mark::Code));
        let text = match platform {
            Discord if is_code => text.into(),
            Discord => markdown(text),
            Telegram | Slack => html(text),
        };
        for c in text.chars() {
            if platform != Telegram && c == '`' && out.ends_with('`') {
                out.push(ZERO_WIDTH_SPACE);
            }
            out.push(c);
            if platform != Telegram && c == '\n' && open.contains(&&Mark::Quote) {
                out += "> ";
            }
        }
    }
    out
}

/// Telegram takes code inside no other mark. Elsewhere, code within a line cannot hold a backtick.
fn usable<'a>(platform: Platform, text: &str, marks: &'a [Mark]) -> Vec<&'a Mark> {
    let is_code = marks.contains(&Mark::Code);
    let usable = |mark: &&Mark| match (platform, mark) {
        (Telegram, Mark::Quote | Mark::Code) => true,
        (Telegram, _) => !is_code,
        (_, Mark::Code) => !text.contains('`'),
        _ => true,
    };
    marks.iter().filter(usable).collect()
}

fn ends(platform: Platform, mark: &Mark) -> [String; 2] {
    let both = |mark: &str| [mark.into(), mark.into()];
    let tag = |name: &str| [format!("<{name}>"), format!("</{name}>")];
    match (platform, mark) {
        (Telegram, Mark::Quote) => tag("blockquote"),
        (Telegram, Mark::Pre(language)) if language.is_empty() => tag("pre"),
        (Telegram, Mark::Pre(language)) => {
            [format!("<pre><code class=\"language-{language}\">"), "</code></pre>".into()]
        }
        (Telegram, Mark::Bold) => tag("b"),
        (Telegram, Mark::Italic) => tag("i"),
        (Telegram, Mark::Strike) => tag("s"),
        (Telegram, Mark::Code) => tag("code"),
        (Telegram, Mark::Link(url)) => [format!("<a href=\"{}\">", html(url)), "</a>".into()],
        (Discord, Mark::Pre(language)) => [format!("```{language}\n"), "\n```".into()],
        (Discord, Mark::Bold) => both("**"),
        (Discord, Mark::Italic) => both("*"),
        (Discord, Mark::Strike) => both("~~"),
        (Discord, Mark::Link(url)) => ["[".into(), format!("]({url})")],
        (Slack, Mark::Pre(_)) => ["```\n".into(), "\n```".into()],
        (Slack, Mark::Bold) => both("*"),
        (Slack, Mark::Italic) => both("_"),
        (Slack, Mark::Strike) => both("~"),
        (Slack, Mark::Link(url)) => [format!("<{}|", html(url)), ">".into()],
        (Discord | Slack, Mark::Quote) => ["> ".into(), String::new()],
        (Discord | Slack, Mark::Code) => both("`"),
    }
}

/// Slack wants these three escaped and no others, and Telegram needs no others.
fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// An address is left alone, since a backslash would become part of it.
fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
        for c in span.as_str().chars() {
            escaped.extend((span.kind().is_none() && "\\*_~`|[]<>#".contains(c)).then_some('\\'));
            escaped.push(c);
        }
    }
    escaped
}
