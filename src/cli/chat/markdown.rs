//! Markdown as lines for a terminal.

use console::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthChar;

use crate::cli::print::inert;
use crate::cli::theme::{Ink, Theme};

const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Quotes and lists that are nested deeper get no further indent.
const DEEPEST: usize = 12;

/// A character, and the number of its style.
type Cell = (char, usize);

/// How many bytes at the start of a growing text are blocks that nothing further can change.
pub fn finished(text: &str) -> usize {
    let lines = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
    let (mut depth, mut starts) = (0, Vec::new());
    for (event, span) in Parser::new_ext(lines, OPTIONS).into_offset_iter() {
        starts.extend((depth == 0).then_some(span.start));
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    match starts[..] {
        [_, .., last] => lines[..last].rfind('\n').map_or(0, |end| end + 1),
        _ => 0,
    }
}

pub fn render(text: &str, width: usize, theme: Theme) -> Vec<String> {
    let mut page = Page { theme, width, styles: vec![Style::new().force_styling(true)], ..Page::default() };
    let mut parser = Parser::new_ext(text, OPTIONS);
    parser.by_ref().for_each(|event| page.take(event));
    // The links that use these may have been printed before they came.
    let mut definitions = Vec::from_iter(parser.reference_definitions().iter());
    definitions.sort_by_key(|(_, definition)| definition.span.start);
    for (label, definition) in definitions {
        page.push_styled(&format!("[{label}]: {}", definition.dest), Style::dim);
        page.flush();
    }
    page.lines
}

#[derive(Default)]
struct Page {
    theme: Theme,
    width: usize,
    lines: Vec<String>,
    /// The text since the last block began or ended.
    cells: Vec<Cell>,
    styles: Vec<Style>,
    open_styles: Vec<usize>,
    /// What each open quote or item puts before its next line, and before later ones.
    margins: Vec<[String; 2]>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    /// Where each open link's text starts, and its address.
    links: Vec<(usize, String)>,
    rows: Vec<Vec<Vec<Cell>>>,
    gap: bool,
}

fn width(cells: &[Cell]) -> usize {
    cells.iter().map(|(c, _)| c.width().unwrap_or(0)).sum()
}

/// How many cells go on a line. A word that is too long, such as a URL, stays whole so that it can be copied.
fn fitting(cells: &[Cell], room: usize) -> usize {
    let (mut used, mut end) = (0, None);
    for (index, &(c, _)) in cells.iter().enumerate() {
        if index > 0 && (c == ' ' || c.width() == Some(2)) {
            end = Some(index);
        }
        used += c.width().unwrap_or(0);
        if let Some(end) = end.filter(|_| used > room) {
            return end;
        }
    }
    cells.len()
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        let theme = self.theme;
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.push(&text),
            Event::Code(code) if theme == Theme::Plain => self.push(&format!("`{code}`")),
            Event::Code(code) => self.push_styled(&code, |style| theme.tint(style, Ink::Code)),
            // A model breaks a line where it means to.
            Event::SoftBreak | Event::HardBreak => self.push("\n"),
            Event::TaskListMarker(done) => self.push(if done { "[x] " } else { "[ ] " }),
            Event::Rule => {
                self.flush();
                self.push_styled(&"─".repeat(self.room().min(40)), Style::dim);
                self.end(TagEnd::Paragraph);
            }
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let theme = self.theme;
        match tag {
            Tag::Emphasis => self.open(Style::italic),
            Tag::Strong => self.open(Style::bold),
            Tag::Strikethrough => self.open(Style::strikethrough),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((self.cells.len(), dest_url.into_string()));
                self.open(Style::underlined);
            }
            block => {
                self.flush();
                self.leave_gap();
                match block {
                    Tag::Heading { .. } => self.open(|style| theme.tint(style.bold(), Ink::Accent)),
                    Tag::CodeBlock(_) => self.open(|style| theme.tint(style, Ink::Code)),
                    Tag::BlockQuote(_) => self.margins.push(["│ ".into(), "│ ".into()]),
                    Tag::List(first) => self.lists.push(first),
                    Tag::Item => {
                        let number = self.lists.last_mut().and_then(Option::as_mut);
                        let mark =
                            number.map_or("• ".into(), |next| format!("{}. ", std::mem::replace(next, *next + 1)));
                        self.margins.push([mark.clone(), " ".repeat(mark.chars().count())]);
                    }
                    Tag::TableHead => {
                        self.rows.push(Vec::new());
                        self.open(Style::bold);
                    }
                    Tag::TableRow => self.rows.push(Vec::new()),
                    _ => {}
                }
            }
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::TableHead => _ = self.open_styles.pop(),
            TagEnd::Link | TagEnd::Image => {
                self.open_styles.pop();
                let (start, address) = self.links.pop().unwrap_or_default();
                if !self.cells.iter().skip(start).map(|(c, _)| *c).eq(address.chars()) {
                    self.push_styled(&format!(" ({address})"), Style::dim);
                }
            }
            TagEnd::TableCell => {
                let cells = std::mem::take(&mut self.cells);
                self.rows.last_mut().into_iter().for_each(|row| row.push(cells.clone()));
            }
            TagEnd::TableRow => {}
            TagEnd::Item => {
                self.flush();
                if self.margins.last().is_some_and(|[next, later]| next != later) {
                    self.line(&[]);
                }
                self.margins.pop();
            }
            block => {
                match block {
                    TagEnd::Heading(_) => _ = self.open_styles.pop(),
                    TagEnd::BlockQuote(_) => _ = self.margins.pop(),
                    TagEnd::List(_) => _ = self.lists.pop(),
                    TagEnd::CodeBlock => self.code(),
                    TagEnd::Table => self.table(),
                    _ => {}
                }
                self.flush();
                self.gap |= !matches!(block, TagEnd::List(_)) || self.lists.is_empty();
            }
        }
    }

    fn style(&self) -> usize {
        self.open_styles.last().copied().unwrap_or(0)
    }

    fn open(&mut self, change: impl FnOnce(Style) -> Style) {
        self.styles.push(change(self.styles[self.style()].clone()));
        self.open_styles.push(self.styles.len() - 1);
    }

    /// Text is made inert only here, after parsing, since `&#27;` in the source becomes an escape.
    fn push(&mut self, text: &str) {
        let style = self.style();
        self.cells.extend(inert(text).replace('\t', "    ").chars().map(|c| (c, style)));
    }

    fn push_styled(&mut self, text: &str, change: impl FnOnce(Style) -> Style) {
        self.open(change);
        self.push(text);
        self.open_styles.pop();
    }

    fn room(&self) -> usize {
        let margins = self.margins.iter().take(DEEPEST).map(|[_, later]| later.chars().count());
        self.width.saturating_sub(margins.sum()).max(8)
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.gap) {
            let margin: String = self.margins.iter().take(DEEPEST).map(|[_, later]| later.as_str()).collect();
            self.lines.push(margin.trim_end().into());
        }
    }

    fn line(&mut self, cells: &[Cell]) {
        self.leave_gap();
        let margins = self.margins.iter_mut().take(DEEPEST);
        let mut line: String = margins.map(|[next, later]| std::mem::replace(next, later.clone())).collect();
        for run in cells.chunk_by(|a, b| a.1 == b.1) {
            line += &self.styles[run[0].1].apply_to(String::from_iter(run.iter().map(|(c, _)| c))).to_string();
        }
        self.lines.push(line);
    }

    fn flush(&mut self) {
        for mut rest in std::mem::take(&mut self.cells).split(|(c, _)| *c == '\n') {
            while !rest.is_empty() {
                let (line, after) = rest.split_at(fitting(rest, self.room()));
                self.line(line);
                rest = &after[after.iter().take_while(|(c, _)| *c == ' ').count()..];
            }
        }
    }

    /// Neither wrapped nor indented, so that it can be copied as it is.
    fn code(&mut self) {
        self.open_styles.pop();
        let mut cells = std::mem::take(&mut self.cells);
        cells.pop_if(|(c, _)| *c == '\n');
        cells.split(|(c, _)| *c == '\n').for_each(|line| self.line(line));
    }

    /// One that is too wide becomes a list of `head: value` for each row.
    fn table(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        let Some((heads, body)) = rows.split_first() else { return };
        let widest = |column| {
            rows.iter().filter_map(|row: &Vec<Vec<Cell>>| row.get(column)).map(|cell: &Vec<Cell>| width(cell)).max()
        };
        let widths: Vec<_> = (0..heads.len()).map(|column| widest(column).unwrap_or(0) + 2).collect();
        if widths.iter().sum::<usize>() <= self.room() + 2 || body.is_empty() {
            for row in &rows {
                for (cell, room) in row.iter().zip(&widths) {
                    self.cells.extend(cell);
                    self.push(&" ".repeat(room - width(cell)));
                }
                self.flush();
            }
            return;
        }
        for row in body {
            for (head, cell) in heads.iter().zip(row) {
                self.cells.extend(head);
                self.push(": ");
                self.cells.extend(cell);
                self.flush();
            }
            self.gap = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = "# Plan\n\nBuy **milk** at [the shop](https://shop.example).\n\n1. one\n   - inner\n2. two\n\n\
        > quoted\n\n```sh\nls  -l\n\npwd\n```\n\n| a | b |\n|---|---|\n| long | 語 |\n\nDone.";

    fn plain(text: &str, width: usize) -> Vec<String> {
        let lines = render(text, width, Theme::Plain);
        lines.iter().map(|line| console::strip_ansi_codes(line).trim_end().into()).collect()
    }

    #[test]
    fn a_reply_is_laid_out_for_the_width() {
        let expected = "Plan\n\nBuy milk at the shop\n(https://shop.example).\n\n1. one\n   • inner\n2. two\n\n\
            │ quoted\n\nls  -l\n\npwd\n\na     b\nlong  語\n\nDone.";
        assert_eq!(plain(REPLY, 20).join("\n"), expected);
        assert_eq!(plain("| name | town |\n|-|-|\n| Ada | London |", 10), ["name: Ada", "town:", "London"]);
        assert_eq!(plain(&"語".repeat(7), 10), ["語語語語語", "語語"]);
    }

    #[test]
    fn a_reply_that_comes_letter_by_letter_looks_the_same() {
        let (mut open, mut blocks) = (String::new(), Vec::new());
        for c in REPLY.chars() {
            open.push(c);
            let done: String = open.drain(..finished(&open)).collect();
            blocks.extend((!done.is_empty()).then(|| plain(&done, 30).join("\n")));
        }
        assert!(blocks.len() > 4);
        blocks.push(plain(&open, 30).join("\n"));
        assert_eq!(blocks.join("\n\n"), plain(REPLY, 30).join("\n"));
    }

    #[test]
    fn no_spelling_of_an_escape_reaches_the_terminal() {
        for text in
            ["\x1b[2J", "&#27;[2J", "`\x1b[2J`", "```\n\u{9b}2J\n```", "[a](&#x1b;[2J)", "[a]: &#27;[2J", "a&#13;b"]
        {
            let shown = render(text, 80, Theme::Dark).concat();
            assert!(!shown.contains("\x1b[2J") && !shown.contains(['\u{9b}', '\r']), "{shown:?}");
            assert!(shown.contains('\u{fffd}'), "{shown:?}");
        }
    }
}
