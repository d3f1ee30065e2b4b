//! What our parsers promise of any input: no panic, and these few truths.

use chrono_tz::Tz;
use mantisclaw::identity::{Identity, Rules, Sources, edit, when};
use mantisclaw::llm::repair::{self, Screen};
use mantisclaw::markdown::Document;
use mantisclaw::protocol::chat::{Reply, ToolDef};
use mantisclaw::protocol::{Redactor, Time};
use mantisclaw::registry::Toolbox;
use mantisclaw::skills::Skill;

pub fn exercise(bytes: &[u8], tools: &Toolbox) {
    let skill = Skill::parse(bytes, tools);
    assert!(skill.fault.is_none_or(|fault| fault.line > 0 && !fault.message.is_empty()));
    let text = String::from_utf8_lossy(bytes);
    markdown(&text);
    identity(&text);
    reply(&text);
    let now = Time::from_timestamp(1_800_000_000, 0).unwrap_or_default();
    _ = when::parse(text.lines().next().unwrap_or_default(), now, Tz::Europe__Berlin);
}

/// Sections cover the body without a gap, and each line lies in its own.
fn markdown(text: &str) {
    let document = Document::parse(text);
    let mut end = document.body_start;
    for section in document.sections(2) {
        assert_eq!(section.span.start, end);
        end = section.span.end;
        assert!(section.lines.iter().all(|line| text.get(line.span.clone()).is_some() && line.span.end <= end));
    }
    assert_eq!(end, text.len());
}

/// Ticking a box closes that task, and changes no other.
fn identity(text: &str) {
    let parse = |agenda: &str| {
        let [base, account, social, decentral] = [text; 4].map(String::from);
        let sources = Sources { agenda: agenda.into(), base, account, social, decentral, ..Sources::default() };
        Identity::parse(&sources, &Rules { zone: Tz::UTC, tools: &["web", "code"] })
    };
    let boxes = |identity: &Identity| -> Vec<_> {
        let tasks = identity.agendas.iter().flat_map(|agenda| &agenda.tasks);
        tasks.map(|task| (task.key.clone(), task.line, task.done)).collect()
    };
    let before = parse(text);
    let mut workable = before.agendas.iter().filter(|agenda| !agenda.held);
    if let Some((agenda, task)) = workable.find_map(|it| Some((it, it.tasks.iter().find(|task| !task.done)?))) {
        let ticked = edit::tick(text, &agenda.name, &task.key, 7).expect("an open task can be ticked");
        let mut expected = boxes(&before);
        expected.iter_mut().for_each(|(_, line, done)| *done |= *line == task.line);
        assert_eq!(boxes(&parse(&ticked)), expected, "{text:?}");
    }
    Identity::parse(&Sources { hook: text.into(), ..Sources::default() }, &Rules { zone: Tz::UTC, tools: &[] });
}

/// A reply that was cut off makes no call, and however one is streamed, no secret shows.
fn reply(text: &str) {
    const SECRET: &str = "sesame-0123456789";
    let tools = [ToolDef { name: "finish".into(), description: String::new(), parameters: serde_json::json!({}) }];
    let mended = |cut_off| repair::reply(Reply { text: text.into(), cut_off, ..Reply::default() }, &tools);
    assert!(mended(true).calls.is_empty());
    let (redactor, shown) = (Redactor::new([SECRET]), parking_lot::Mutex::new(String::new()));
    let show = |piece: &str| shown.lock().push_str(piece);
    let mut screen = Screen::new(&redactor, &show);
    text.split_inclusive(['e', '<', '4']).for_each(|piece| screen.push(piece));
    screen.close(&redactor.text(&mended(false).text));
    assert!(!text.contains(SECRET) || !shown.lock().contains(SECRET), "{text:?}");
}
