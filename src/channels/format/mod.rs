//! Markdown in each platform's dialect, in parts that fit its limit.
//!
//! The text is cut before it is marked up, so each part opens and closes its own fences and tags.

mod dialect;
mod rich;

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use self::rich::Rich;
use crate::protocol::channel::Platform;

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub marked: String,
    /// The same without markup.
    pub plain: String,
}

/// In UTF-16 units, markup included. Slack's is that of a block with buttons.
pub fn limit(platform: Platform) -> usize {
    match platform {
        Platform::Telegram => 4096,
        Platform::Discord => 2000,
        Platform::Slack => 3000,
    }
}

/// `footer` is plain text, and is set in italics below.
pub fn parts(platform: Platform, markdown: &str, footer: &str) -> Vec<Part> {
    let rich = Rich::parse(markdown, footer);
    let (text, mut parts, mut start) = (&rich.text, Vec::new(), 0);
    while let Some(range) = next_part(platform, &rich, start) {
        start = range.end;
        let range = range.start..range.start + text[range].trim_end().len();
        if !range.is_empty() {
            parts.push(Part { marked: dialect::render(platform, &rich, range.clone()), plain: text[range].into() });
        }
    }
    parts
}

/// As much as fits, ending at the widest gap in its second half.
fn next_part(platform: Platform, rich: &Rich, from: usize) -> Option<Range<usize>> {
    let rest = Some(rich.text[from..].trim_start_matches('\n')).filter(|rest| !rest.is_empty())?;
    let (start, limit) = (rich.text.len() - rest.len(), limit(platform));
    let fits = |length: usize| {
        let range = start..start + rest[..length].trim_end().len();
        dialect::render(platform, rich, range).encode_utf16().count() <= limit
    };
    let ends: Vec<_> = rest.char_indices().map(|(at, c)| at + c.len_utf8()).take(limit + 1).collect();
    let most = ends[ends.partition_point(|&end| fits(end)).saturating_sub(1)];
    if most == rest.len() {
        return Some(start..start + most);
    }
    let gaps = ["\n\n", "\n", " "].into_iter().filter_map(|gap| rest[..most].rfind(gap).map(|at| at + gap.len()));
    let seen = &rest[..ends[ends.len() - 1]];
    let letter = seen.grapheme_indices(true).map(|(at, _)| at).take_while(|&at| at <= most).last();
    let length = gaps.chain(letter).find(|&length| length > most / 2 && fits(length)).unwrap_or(most);
    Some(start..start + length)
}
