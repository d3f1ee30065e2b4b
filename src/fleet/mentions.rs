//! Which agents a task's text picks.

use pulldown_cmark::{Event, Parser, Tag};

#[derive(Debug, PartialEq)]
pub struct Addressed<'a> {
    pub names: Vec<&'a str>,
    /// Without the mentions that it began with. Later ones are part of a sentence.
    pub task: &'a str,
}

/// Not a mention: an address such as `ada@example.org`, a package such as `@types/node`, or anything marked as code.
pub fn parse(text: &str) -> Addressed<'_> {
    let is_code = |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let text = text.trim();
    let code = Parser::new(text).into_offset_iter().filter(|(event, _)| is_code(event));
    let mut code = code.map(|(_, span)| span).peekable();
    let (mut names, mut start, mut is_leading) = (Vec::new(), 0, true);
    for (at, _) in text.match_indices('@') {
        while code.next_if(|span| span.end <= at).is_some() {}
        let rest = &text[at + 1..];
        let (name, after) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).unwrap_or(rest.len()));
        let opens = text[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || "(,;".contains(c));
        let goes_on = after.strip_prefix(['/', '.', '@']).is_some_and(|more| more.starts_with(char::is_alphanumeric));
        if name.is_empty() || !opens || goes_on || code.peek().is_some_and(|span| span.contains(&at)) {
            continue;
        }
        names.push(name);
        is_leading = is_leading && ["", "and", "&"].contains(&text[start..at].trim_matches(is_filler));
        if is_leading && after.chars().next().is_none_or(is_filler) {
            start = at + 1 + name.len();
        }
    }
    Addressed { names, task: if start == 0 { text } else { text[start..].trim_start_matches(is_filler) } }
}

fn is_filler(c: char) -> bool {
    c.is_whitespace() || ",;:".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_are_found_as_people_type_them() {
        for (text, names, task) in [
            ("@ann @bob Name your colour", &["ann", "bob"][..], "Name your colour"),
            (" @ann,@bob and @c-3: go\n", &["ann", "bob", "c-3"], "go"),
            ("What do you think, @ann?", &["ann"], "What do you think, @ann?"),
            ("@ann compare notes with (@bob).", &["ann", "bob"], "compare notes with (@bob)."),
            ("@ann's turn", &["ann"], "@ann's turn"),
            ("Mail ada@example.org about @types/node @ noon", &[], "Mail ada@example.org about @types/node @ noon"),
            ("@ann explain `a @b`\n```\n@c\n```", &["ann"], "explain `a @b`\n```\n@c\n```"),
            ("@ann", &["ann"], ""),
        ] {
            assert_eq!(parse(text), Addressed { names: names.into(), task }, "{text}");
        }
    }
}
