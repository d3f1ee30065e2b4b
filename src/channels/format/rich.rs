//! Markdown as the text that a reader sees, with the marks on each stretch of it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use tabled::builder::Builder;
use tabled::settings::Style;
use url::Url;

/// A longer address is written out, so that the marks of one stretch always fit in a message.
const LONGEST_URL: usize = 300;
const LONGEST_LANGUAGE: usize = 20;
const DEEPEST_INDENT: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    Quote,
    /// A code block, with its language.
    Pre(String),
    Bold,
    Italic,
    Strike,
    Code,
    Link(String),
}

#[derive(Default)]
pub struct Rich {
    pub text: String,
    /// Where each stretch ends, and its marks from the outside in.
    stretches: Vec<(usize, Vec<Mark>)>,
}

impl Rich {
    pub fn parse(markdown: &str, footer: &str) -> Self {
        let mut reader = Reader::default();
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        Parser::new_ext(markdown, options).for_each(|event| reader.read(event));
        reader.breaks = 2;
        reader.write(footer, &[Mark::Italic]);
        reader.rich
    }

    pub fn stretches(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &[Mark])> {
        let mut start = range.start;
        let rest = &self.stretches[self.stretches.partition_point(|(end, _)| *end <= start)..];
        rest.iter().map_while(move |(end, marks)| {
            let piece = std::mem::replace(&mut start, range.end.min(*end))..start;
            (!piece.is_empty()).then(|| (&self.text[piece], &marks[..]))
        })
    }

    fn push(&mut self, text: &str, marks: &[Mark]) {
        self.text += text;
        match self.stretches.last_mut() {
            _ if text.is_empty() => {}
            Some((end, last)) if last == marks => *end = self.text.len(),
            _ => self.stretches.push((self.text.len(), marks.to_vec())),
        }
    }
}

#[derive(Default)]
struct Reader {
    rich: Rich,
    /// The marks in force, each kind once.
    marks: Vec<Mark>,
    /// For each open tag: how many marks there were before it, and what to write at its end.
    open: Vec<(usize, String)>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// The line breaks that are due before more text.
    breaks: usize,
    table: Option<Vec<Vec<String>>>,
}

impl Reader {
    fn read(&mut self, event: Event<'_>) {
        let in_link = self.marks.iter().any(|mark| matches!(mark, Mark::Link(_)));
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(text) if !in_link => self.write(&text, &[&self.marks[..], &[Mark::Code]].concat()),
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text),
            Event::SoftBreak | Event::HardBreak => self.breaks = 1,
            Event::TaskListMarker(done) => self.text(if done { "☑ " } else { "☐ " }),
            Event::Rule => {
                self.breaks = 2;
                self.text("⸻");
                self.breaks = 2;
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let (before, mut after) = (self.marks.len(), String::new());
        let mark = match tag {
            Tag::Heading { .. } | Tag::Strong => Some(Mark::Bold),
            Tag::Emphasis => Some(Mark::Italic),
            Tag::Strikethrough => Some(Mark::Strike),
            Tag::BlockQuote(_) => {
                self.breaks = self.breaks.max(1);
                Some(Mark::Quote)
            }
            Tag::CodeBlock(kind) => {
                self.breaks = self.breaks.max(1);
                let info = if let CodeBlockKind::Fenced(info) = &kind { info.as_ref() } else { "" };
                let language = info.chars().take_while(|c| c.is_ascii_alphanumeric() || "+-#".contains(*c));
                Some(Mark::Pre(language.take(LONGEST_LANGUAGE).collect()))
            }
            Tag::Link { link_type: pulldown_cmark::LinkType::Email, .. } => None,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let url = link(&dest_url).filter(|_| !self.marks.iter().any(|mark| matches!(mark, Mark::Link(_))));
                after = dest_url.to_string();
                url.map(Mark::Link)
            }
            Tag::List(first) => {
                self.lists.push(first);
                None
            }
            Tag::Item => {
                let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(DEEPEST_INDENT));
                let number =
                    self.lists.last_mut().and_then(Option::as_mut).map(|next| std::mem::replace(next, *next + 1));
                self.breaks = self.breaks.max(1);
                self.text(&number.map_or(format!("{indent}• "), |number| format!("{indent}{number}. ")));
                None
            }
            Tag::Table(_) => {
                self.table = Some(Vec::new());
                None
            }
            Tag::TableHead | Tag::TableRow => {
                self.table.iter_mut().for_each(|rows| rows.push(Vec::new()));
                None
            }
            Tag::TableCell => {
                self.table.iter_mut().filter_map(|rows| rows.last_mut()).for_each(|row| row.push(String::new()));
                None
            }
            _ => None,
        };
        self.marks.extend(mark.filter(|mark| !self.marks.contains(mark)));
        self.open.push((before, after));
    }

    fn end(&mut self, tag: TagEnd) {
        let (before, address) = self.open.pop().unwrap_or_default();
        let closed = self.marks.split_off(before);
        // An address that no link carries is written out.
        let linked =
            closed.first().zip(self.rich.stretches.last()).is_some_and(|(link, (_, last))| last.contains(link));
        if !address.is_empty() && !linked && !self.rich.text.ends_with(&address) {
            self.text(&format!(" ({address})"));
        }
        match tag {
            TagEnd::Table => {
                let table =
                    Builder::from_iter(self.table.take().unwrap_or_default()).build().with(Style::psql()).to_string();
                self.breaks = self.breaks.max(1);
                self.write(&table, &[Mark::Pre(String::new())]);
                self.breaks = 2;
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.breaks = if self.lists.is_empty() { 2 } else { 1 };
            }
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                self.breaks = 2;
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str) {
        // No platform has a code block inside anything else.
        let block = self.marks.iter().find(|mark| matches!(mark, Mark::Pre(_)));
        self.write(text, &block.map_or(self.marks.clone(), |block| vec![block.clone()]));
    }

    /// A line break has only the marks of a block that goes on over it: other marks end with their line.
    fn write(&mut self, text: &str, marks: &[Mark]) {
        if let Some(cell) = self.table.as_mut().and_then(|rows| rows.last_mut()?.last_mut()) {
            return cell.push_str(text);
        }
        for (number, line) in text.split('\n').enumerate() {
            self.breaks += usize::from(number > 0);
            if line.is_empty() {
                continue;
            }
            let last = self.rich.stretches.last().and_then(|(_, marks)| marks.first());
            let block = marks.first().filter(|mark| matches!(mark, Mark::Quote | Mark::Pre(_)) && Some(*mark) == last);
            let breaks = if self.rich.text.is_empty() { 0 } else { self.breaks };
            self.rich.push(&"\n".repeat(breaks), block.cloned().as_slice());
            self.rich.push(line, marks);
            self.breaks = 0;
        }
    }
}

/// In a form that no dialect takes for markup.
fn link(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
    let safe = |c: char| if "()<>|\"`\\".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    Some(url.as_str().chars().map(safe).collect::<String>()).filter(|url| url.len() <= LONGEST_URL)
}
