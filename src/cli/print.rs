//! Answers in words.

use std::borrow::Cow;

use chrono::Local;
use tabled::builder::Builder;
use tabled::settings::{Padding, Style};

use super::manage;
use crate::protocol::chat::Usage;
use crate::protocol::desk::Request;
use crate::protocol::models::money;
use crate::protocol::text::preview;
use crate::protocol::view::{AgendaView, Receipt, Response, RunView, SoulView, Status, StepView, Why};
use crate::protocol::workflow::Flow;
use crate::protocol::{Problem, Time};

/// Without control characters, so that text from a file or a model cannot drive the terminal.
pub fn inert(text: &str) -> Cow<'_, str> {
    let drives = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(drives) { text.replace("\r\n", "\n").replace(drives, "\u{fffd}").into() } else { text.into() }
}

pub(super) fn table<const N: usize>(empty: &str, head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Builder::from_iter([head.map(String::from)].into_iter().chain(rows));
    if table.count_records() == 1 {
        return format!("{empty}\n");
    }
    let text = std::mem::take(&mut table).build().with(Style::empty()).with(Padding::new(0, 2, 0, 0)).to_string();
    text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub(super) fn lines(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("{item}\n")).collect()
}

pub(super) fn local(time: Time) -> String {
    time.with_timezone(&Local).format("%F %H:%M").to_string()
}

pub fn words(response: &Response) -> String {
    match response {
        Response::Checked { problems, notes } => {
            let verdict = problems.is_empty().then_some("No problems.");
            lines(problems) + &lines(notes.iter().map(|note: &Problem| format!("note: {note}"))) + &lines(verdict)
        }
        Response::Ticked { runs: list, problems } => runs("Nothing was due.", list) + &lines(problems),
        Response::Answered(why) if why.run.summary.ends_with('\n') => why.run.summary.clone(),
        Response::Answered(why) => lines([&why.run.summary]),
        Response::Chatted(chatted) => lines([&chatted.reply]),
        Response::Conversations(list) => {
            let rows = list.iter().map(|one| [one.id.to_string(), local(one.updated), one.title.clone()]);
            table("No conversations yet.", ["ID", "UPDATED", "TITLE"], rows)
        }
        Response::Transcript(all) => {
            let turns = all
                .turns
                .iter()
                .map(|one| format!("\n[turn {}] > {}\n{}", one.turn.id, one.turn.message, one.turn.reply));
            format!("{}: {}\n{}", all.conversation.id, all.conversation.title, lines(turns))
        }
        Response::Desk(view) => lines([serde_json::json!(view)]),
        Response::Voice(view) => lines([serde_json::json!(view)]),
        Response::SharedKey(key) => lines([key]),
        Response::SharedKeys(page) => super::shared::keys(page),
        Response::Knowledge(page) => super::shared::knowledge(page),
        Response::Fleet(view) => super::fleet::words(view),
        Response::Vitals(_) | Response::Assigned(_) => lines([response.clone().into_data()]),
        Response::Status(all) => status(all),
        Response::Soul(view) => soul(view),
        Response::Agendas(list) => {
            let tokens =
                |agenda: &AgendaView| agenda.tokens_per_day.map_or("not known yet".into(), |tokens| tokens.to_string());
            let rows = list
                .iter()
                .map(|agenda| [agenda.name.clone(), agenda.state.to_string(), tokens(agenda), agenda.wakes.clone()]);
            table("No agendas; add one to identity/agenda.md.", ["AGENDA", "STATE", "TOKENS A DAY", "WOKEN BY"], rows)
        }
        Response::Times(times) if times.is_empty() => "It has no clock time to come.\n".into(),
        Response::Times(times) => lines(times),
        Response::Runs(list) => runs("No runs yet.", list),
        Response::Ran(run) | Response::Why(run) => why(run),
        Response::Approvals(list) if list.is_empty() => "Nothing waits for you.\n".into(),
        Response::Approvals(list) => lines(list.iter().map(|one| {
            format!(
                "{}: {} in run {} of {}, until {}\n  {}\n  {}",
                one.id,
                one.tool,
                one.run,
                one.agenda,
                local(one.lapses),
                one.reason,
                one.args
            )
        })),
        Response::Hits(hits) if hits.is_empty() => "Nothing matches.\n".into(),
        Response::Hits(hits) => hits.iter().map(|hit| format!("{hit}\n")).collect::<Vec<_>>().join("\n"),
        Response::Imported(imported) => imported.to_string(),
        Response::Indexed(indexed) => lines([indexed]),
        Response::Grants(list) => {
            let span = |always| if always { "always" } else { "this task" }.to_owned();
            let rows = list.iter().map(|one| {
                [one.id.to_string(), one.agenda.clone(), one.tool.clone(), span(one.always), one.subject.clone()]
            });
            table("No lasting permissions.", ["ID", "AGENDA", "TOOL", "FOR", "FILE"], rows)
        }
        Response::Skills(list) => {
            let rows = list.iter().map(|skill| {
                let kind = if skill.steps == 0 { "instructions" } else { "steps" };
                let kind = if skill.problem.is_some() { "on hold" } else { kind };
                [skill.name.clone(), kind.into(), skill.inputs.join(", "), preview(&skill.description, 80)]
            });
            let held = list.iter().filter_map(|skill| Some(format!("{}: {}", skill.name, skill.problem.as_ref()?)));
            table("No skills; `mantisclaw skill add` installs one.", ["SKILL", "KIND", "INPUTS", "DOES"], rows)
                + &lines(held)
        }
        Response::Listings(found) => manage::listings(found),
        Response::Plugins(list) | Response::Checkups(list) => manage::plugins(list),
        Response::Plan(plan) => manage::plan(plan),
        Response::Users(list) => manage::users(list),
        Response::Keys(list) => manage::keys(list),
        Response::Issued(issued) => manage::issued(issued),
        Response::Audit(list) => manage::audit(list),
        Response::Csv(table) => table.clone(),
        Response::Messages(list) if list.is_empty() => "No messages.\n".into(),
        Response::Messages(list) => {
            lines(list.iter().map(|one| format!("{}  {}: {}", local(one.at), one.agenda, one.text)))
        }
        Response::Channels(list) => {
            let rows = list.iter().filter(|one| one.account.is_some()).map(|one| {
                let state = if one.pairing {
                    "pairing"
                } else if one.problem.is_some() {
                    "in trouble"
                } else {
                    "on"
                };
                [
                    one.name.to_string(),
                    state.into(),
                    one.owners.join(", "),
                    one.guests.join(", "),
                    one.waiting.to_string(),
                ]
            });
            let none = "No channels; `mantisclaw channel add telegram` (or discord, or slack) sets one up.";
            table(none, ["CHANNEL", "STATE", "OWNERS", "GUESTS", "UNSENT"], rows)
                + &lines(list.iter().filter_map(|one| one.problem.as_ref()))
        }
        Response::Pairing(pairing) => format!(
            "To pair yourself, send the bot this code in a private {} chat, by {}:\n\n    {}\n\n",
            pairing.name.title(),
            local(pairing.lapses),
            pairing.code
        ),
        Response::Tools(list) => {
            let rows = list.iter().map(|tool| {
                [tool.name.clone(), tool.group.clone(), tool.level.to_string(), preview(&tool.description, 80)]
            });
            table("No tools.", ["TOOL", "GROUP", "LEVEL", "DOES"], rows)
        }
        Response::Models(list) => {
            let rows = list
                .models
                .iter()
                .map(|model| [model.name.clone(), model.backend.clone(), if model.in_use { "yes" } else { "" }.into()]);
            table("No models.", ["MODEL", "BACKEND", "IN USE"], rows) + &lines(&list.problems)
        }
        Response::Workflows(list) => {
            let rows = list.iter().map(|it| {
                let status = if it.problem.is_some() { "on hold".into() } else { it.status.to_string() };
                [it.name.clone(), status, it.steps.to_string(), it.inputs.join(", "), preview(&it.description, 80)]
            });
            let head = ["WORKFLOW", "STATUS", "STEPS", "INPUTS", "DOES"];
            table("No workflows; write one in WORKING/TOOLS/workflows/.", head, rows)
                + &lines(list.iter().filter_map(|it| it.problem.as_ref()))
        }
        Response::Flowed(run) | Response::Flow(run) => flow(run),
        Response::Sheet(sheet) => sheet.text.clone(),
        Response::Saved(saving) => lines([serde_json::json!(saving)]),
        Response::Done { message } => lines([message]),
    }
}

/// In full, since an approval binds the exact arguments.
pub fn request(Request { approval, question }: &Request) -> String {
    if *question {
        return approval.reason.clone();
    }
    let argument = |(name, value): (&String, &serde_json::Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), |text| text.trim_end().replace('\n', "\n  │ "));
        format!("  {name}: {value}")
    };
    let args = lines(approval.args.as_object().into_iter().flatten().map(argument));
    format!("{} needs your approval: {}\n{args}", approval.tool, approval.reason)
}

fn status(status: &Status) -> String {
    let daemon = if status.running { format!("running, tick {}", status.tick) } else { "not running".into() };
    let rows =
        status.agendas.iter().map(|agenda| [agenda.name.clone(), agenda.state.to_string(), agenda.wakes.clone()]);
    let agendas = table("No agendas; add one to identity/agenda.md.", ["AGENDA", "STATE", "WOKEN BY"], rows);
    format!(
        "{}; {daemon}; {} tokens today, cost {}\n{}\n{agendas}",
        status.health,
        status.tokens_today,
        money(status.cost_today),
        lines(&status.problems)
    )
}

fn flow(flow: &Flow) -> String {
    let rows = flow.steps.iter().map(|step| {
        let status = step.verdict.as_ref().map_or(step.status.to_string(), |it| format!("{}, {it}", step.status));
        let runs: Vec<_> = step.runs.iter().map(ToString::to_string).collect();
        let gist = preview(step.note.as_ref().unwrap_or(&step.output), 70);
        [step.name.clone(), status, runs.join(" "), step.tokens.to_string(), gist]
    });
    let kind = if flow.rehearsal { "Rehearsal (nothing was changed or sent): run" } else { "Run" };
    let cost = flow.cost.map(|cost| format!(", {}", money(Some(cost)))).unwrap_or_default();
    let head = format!("{kind} {} of {}: {} ({} tokens{cost})", flow.run, flow.workflow, flow.outcome, flow.tokens);
    let steps = table("", ["STEP", "STATUS", "RUNS", "TOKENS", "OUTPUT"], rows);
    format!("{head}\n\n{steps}\n{}\n", flow.reason.as_ref().unwrap_or(&flow.output).trim_end())
}

fn labelled<'a>(lists: impl IntoIterator<Item = (&'a str, &'a Vec<String>)>, separator: &str) -> String {
    lines(
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(label, list)| format!("{label}: {}", list.join(separator))),
    )
}

fn soul(soul: &SoulView) -> String {
    let lists =
        [("Accounts", &soul.accounts), ("Contacts", &soul.contacts), ("Nodes", &soul.nodes), ("Tools", &soul.tools)];
    format!("{} ({})\n{}\n{}\n", soul.name, soul.hash, labelled(lists, ", "), soul.text)
}

fn runs(empty: &str, list: &[RunView]) -> String {
    let row = |run: &RunView| {
        [
            run.id.to_string(),
            local(run.started),
            run.parent.map_or_else(|| preview(&run.agenda, 30), |parent| format!("for run {parent}")),
            run.outcome.to_string(),
            run.tokens.to_string(),
            if run.tokens == 0 { String::new() } else { money(run.cost) },
            preview(&run.summary, 70),
        ]
    };
    table(empty, ["RUN", "STARTED", "AGENDA", "OUTCOME", "TOKENS", "COST", "SUMMARY"], list.iter().map(row))
}

fn step((number, step): (u32, &StepView)) -> String {
    let args = step
        .args
        .as_ref()
        .filter(|args| !args.is_null())
        .map(|args| preview(&args.to_string(), 160))
        .unwrap_or_default();
    let asks =
        step.asks.as_ref().map(|reason| format!("\n     a real run would ask you first: {reason}")).unwrap_or_default();
    let result = preview(step.result.as_deref().unwrap_or_default(), 160);
    format!("  {number}. {} {args}\n     {}: {result}{asks}", step.tool, if step.ok { "ok" } else { "failed" })
}

fn spending(tokens: u64, Usage { input, output, cached, reasoning, .. }: &Usage, cost: Option<f64>) -> String {
    match tokens {
        0 => "Cost: 0 tokens".into(),
        _ => format!(
            "Cost: {}, for {tokens} tokens: {input} in ({cached} cached), {output} out ({reasoning} reasoning)",
            money(cost)
        ),
    }
}

fn why(why: &Why) -> String {
    let (run, Receipt { read, changed, sent, scheduled, reached, failed, tokens, usage, cost }) =
        (&why.run, &why.receipt);
    let kind = if why.rehearsal { "Rehearsal (nothing was changed or sent): run" } else { "Run" };
    let head = format!(
        "{kind} {} of {}, {}: {}\n{}\n",
        run.id,
        run.agenda,
        local(run.started),
        run.outcome,
        run.summary.trim_end()
    );
    let cause = format!("It started because {}.\n", why.cause)
        + &lines(Some(&why.task).filter(|task| !task.is_empty()).map(|task| format!("Task: {task}")));
    let steps = lines((1..).zip(&run.steps).map(step));
    let diffs = lines(why.diffs.iter().map(|diff| format!("--- {}\n{}", diff.path, diff.diff.trim_end())));
    let lists = [
        ("Read", read),
        ("Changed", changed),
        ("Sent", sent),
        ("Scheduled", scheduled),
        ("Did", reached),
        ("Failed", failed),
    ];
    let nothing = [changed, sent, scheduled, reached]
        .iter()
        .all(|list| list.is_empty())
        .then_some("Nothing was changed, sent or scheduled.");
    let receipt = format!("{}{}{}\n", labelled(lists, "; "), lines(nothing), spending(*tokens, usage, *cost));
    let children = why.children.iter();
    let children =
        lines(children.map(|it| format!("  run {}, {}, {} tokens: {}", it.id, it.outcome, it.tokens, it.title)));
    [head, cause, children, steps, diffs, receipt]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
