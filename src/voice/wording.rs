//! Text for the ear.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

use crate::protocol::voice::{Change, Persona, SPOKEN_CHARS};

const REST: &str = "The rest is in the chat.";
/// A list read aloud is hard to follow beyond this.
const LISTED: usize = 4;

/// Markdown as plain sentences. Code and addresses are named, not read.
pub fn speakable(markdown: &str) -> String {
    let (mut text, mut in_code) = (String::new(), false);
    for event in
        Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
    {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => (text, in_code) = (text + "Some code is left out here. ", false),
            Event::Text(words) | Event::Code(words) | Event::Html(words) if !in_code => text += &words,
            Event::End(TagEnd::TableCell) => text += ", ",
            Event::Start(Tag::List(_))
            | Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::TableHead | TagEnd::TableRow,
            ) => {
                text.truncate(text.trim_end_matches([' ', ',']).len());
                text += if text.is_empty()
                    || text.trim_end_matches(['"', '”', ')']).ends_with(['.', '!', '?', ':', '。'])
                {
                    " "
                } else {
                    ". "
                };
            }
            Event::SoftBreak | Event::HardBreak | Event::InlineHtml(_) => text.push(' '),
            _ => {}
        }
    }
    let finder = linkify::LinkFinder::new();
    let words = finder.spans(&text).map(|span| match span.kind() {
        Some(linkify::LinkKind::Url) => "a link",
        _ => span.as_str(),
    });
    words.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// As many whole sentences as are spoken at once, and a word on the others.
pub fn within_limit(text: String) -> String {
    if text.chars().count() <= SPOKEN_CHARS {
        return text;
    }
    let mut chars = REST.len();
    let fitting = text.unicode_sentences().take_while(|sentence| {
        chars += sentence.chars().count();
        chars <= SPOKEN_CHARS
    });
    fitting.chain([REST]).collect()
}

/// As in "2 runs".
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// As in "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > LISTED {
        let more = items.drain(LISTED - 1..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Says what a change has set, so that a word misheard is noticed.
pub fn confirmation(change: &Change, now: &Persona) -> String {
    let parts = [
        change.name.as_ref().map(|_| format!("my name is {}", now.name)),
        change.voice_type.map(|voice| format!("my voice is {voice}")),
        change.speech_speed.map(|speed| format!("I speak at a {speed} pace")),
        change.personality.as_ref().map(|_| format!("my personality is: {}", now.personality)),
    ];
    format!("From now on {}.", list(parts.into_iter().flatten()))
}

/// For the model, with a message that was spoken.
pub fn manner(persona: &Persona) -> String {
    let personality = match persona.personality.trim_end_matches('.') {
        "" => String::new(),
        personality => format!(" Your personality: {personality}."),
    };
    format!(
        "The message was spoken, and your answer is read aloud: keep it to a few plain sentences, in the language of \
         the message. You go by the name {}.{personality}",
        persona.name
    )
}
