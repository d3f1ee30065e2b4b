//! What the runtime itself says in a chat, in Markdown.

use super::adapter::Button;
use crate::journal::Asked;
use crate::protocol::channel::Platform;
use crate::protocol::run::Outcome;
use crate::protocol::text::{preview, shorten};
use crate::protocol::view::{Receipt, State, Status, Why};
use crate::registry::trace::fenced;

/// All that a guest learns of a failure.
pub const NO_ANSWER: &str = "Sorry, I cannot answer that now.";
/// How much of a call's arguments a request shows, in tokens.
const ARGUMENTS: usize = 2000;
/// How many lines of one kind a receipt or a status has.
const LISTED: usize = 5;

/// What an order begins with. Slack keeps a slash for its own commands.
fn sigil(platform: Platform) -> char {
    if platform == Platform::Slack { '!' } else { '/' }
}

pub fn help(platform: Platform, owner: bool) -> String {
    let orders = [
        ("new", "begin a new conversation"),
        ("stop", "stop what I am doing for this chat"),
        ("status", "health, problems and agendas"),
        ("approve ID", "let a call go ahead; add `task` or `always` to make that last"),
        ("deny ID", "refuse it"),
        ("answer ID TEXT", "answer my question"),
        ("undo RUN", "restore the files that a run changed"),
    ];
    let (opening, count) =
        if owner { ("Write to me, or send a file or a voice note.", orders.len()) } else { ("Write to me.", 2) };
    let line = |(order, does): &(&str, &str)| format!("\n- `{}{order}`: {does}", sigil(platform));
    format!("{opening}\n{}", String::from_iter(orders[..count].iter().map(line)))
}

/// One line of plain text on what a run really did, whatever its reply claims.
pub fn receipt(why: &Why) -> String {
    let Receipt { changed, sent, scheduled, reached, failed, .. } = &why.receipt;
    let lists = [("", changed), ("sent ", sent), ("schedule: ", scheduled), ("", reached), ("failed ", failed)];
    let mut facts = Vec::new();
    for (label, list) in lists {
        facts.extend(list.iter().take(LISTED).map(|fact| format!("{label}{}", preview(fact, 80))));
        facts.extend((list.len() > LISTED).then(|| format!("and {} more", list.len() - LISTED)));
    }
    match (changed.is_empty() && sent.is_empty() && reached.is_empty(), scheduled.is_empty()) {
        (true, true) => facts.push("nothing changed, sent or scheduled".into()),
        (false, true) => facts.push("nothing scheduled".into()),
        (_, false) => {}
    }
    let ended = if why.run.outcome == Outcome::Done { String::new() } else { format!(" ended {}", why.run.outcome) };
    format!("Run {}{ended}: {}", why.run.id, facts.join("; "))
}

pub fn request(platform: Platform, asked: &Asked) -> (String, Vec<Button>) {
    let (request, sigil) = (&asked.approval, sigil(platform));
    let (id, from) = (request.id, format!("Run {} of {}", request.run, request.agenda));
    if asked.is_question() {
        let text =
            format!("{from} asks:\n\n{}\n\nReply here, or later with `{sigil}answer {id} TEXT`.", request.reason);
        return (text, Vec::new());
    }
    let args = format!("{:#}", request.args);
    let args = shorten(&args, ARGUMENTS, |_| "cut; `mantisclaw approvals` shows all".into());
    let call = fenced(&format!("{from} needs your approval for `{}`, because {}", request.tool, request.reason), &args);
    let buttons = [("Approve", "approve", ""), ("For this task", "approve", " task"), ("Always", "approve", " always")];
    let button = |(label, order, span)| Button { label, order: format!("/{order} {id}{span}") };
    (
        format!("{call}\n\nReply yes or no, or later `{sigil}approve {id}` or `{sigil}deny {id}`."),
        buttons.into_iter().chain([("Deny", "deny", "")]).map(button).collect(),
    )
}

/// The number that the last line of a [`request`] gives.
pub fn request_in(quoted: &str) -> Option<i64> {
    let line = quoted.lines().last().filter(|line| line.starts_with("Reply "))?;
    line.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

pub fn status(status: &Status) -> String {
    let busy: Vec<_> = status.agendas.iter().filter(|agenda| agenda.state != State::Resting).collect();
    let (resting, tokens) = (status.agendas.len() - busy.len(), status.tokens_today);
    let mut lines = vec![format!("**{}**; {tokens} tokens today; agendas at rest: {resting}\n", status.health)];
    lines.extend(status.problems.iter().take(LISTED).map(|problem| format!("- {problem}")));
    lines.extend(busy.iter().take(LISTED).map(|agenda| format!("- {}: {}", agenda.name, agenda.state)));
    let more = status.problems.len().max(busy.len()) > LISTED;
    lines.extend(more.then(|| "- `mantisclaw status` shows more".into()));
    lines.join("\n")
}
