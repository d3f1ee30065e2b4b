//! The fleet's answers in words.

use super::print::{lines, local, table};
use crate::protocol::fleet::{Card, FleetView, Life, Load, Task};
use crate::protocol::models::money;
use crate::protocol::run::Outcome;
use crate::protocol::text::preview;

pub fn words(view: &FleetView) -> String {
    match view {
        FleetView::Cards(list) => cards(list),
        FleetView::Board(board) => cards(&board.cards.items),
        FleetView::Invited(it) => {
            format!("In {}'s home, run\n\nmantisclaw fleet join {}\n\n{}\n", it.name, it.invitation, it.message)
        }
        FleetView::Links(list) => {
            let rows = list
                .iter()
                .map(|it| [it.name.clone(), it.broker.clone(), it.problem.clone().unwrap_or("connected".into())]);
            let own = list.iter().flat_map(|it| &it.own_files).map(|file| format!("It keeps its own {file}."));
            table("This home has no broker, and has joined no hub.", ["AS", "BROKER", "STATE"], rows) + &lines(own)
        }
        FleetView::Deleted(list) => {
            let rows = list.iter().map(|one| [one.name.clone(), local(one.at), one.folder.clone()]);
            table("No agent was deleted.", ["AGENT", "DELETED", "FOLDER"], rows)
        }
        FleetView::Agendas(list) => {
            let all = list.iter().flat_map(|one| one.agendas.iter().map(move |agenda| (&one.agent, agenda)));
            let rows = all.map(|(agent, it)| [agent.clone(), it.name.clone(), it.state.to_string(), it.wakes.clone()]);
            table("No agent has an agenda.", ["AGENT", "AGENDA", "STATE", "WOKEN BY"], rows)
                + &lines(list.iter().filter_map(|one| one.problem.as_ref()))
        }
        FleetView::Dispatched(task) => answers(task),
        FleetView::Task(task) => {
            let Task { id, text, by, outcome, started, .. } = task;
            format!("Task {id} by {}, {}: {outcome}\n{text}\n\n{}", by.name, local(*started), answers(task))
        }
        FleetView::Tasks(list) => {
            let row = |task: &Task| {
                let (text, summary) = (preview(&task.text, 50), preview(&task.summary, 50));
                [
                    task.id.to_string(),
                    local(task.started),
                    task.by.name.clone(),
                    task.outcome.to_string(),
                    text,
                    summary,
                ]
            };
            table("No tasks yet.", ["TASK", "STARTED", "BY", "OUTCOME", "TEXT", "SUMMARY"], list.iter().map(row))
        }
        FleetView::Permissions(list) => {
            let rows = list.iter().map(|one| [one.from.clone(), one.to.clone(), one.words().into()]);
            table("No agent may ask another; `mantisclaw fleet allow` lets one.", ["FROM", "TO", "MAY"], rows)
        }
        FleetView::Delegations(list) => {
            let rows = list.iter().map(|one| {
                let (it, task) = (&one.permission, preview(&one.task, 60));
                [local(one.started), it.from.clone(), it.to.clone(), it.words().into(), one.outcome.to_string(), task]
            });
            table("No agent has asked another.", ["STARTED", "FROM", "TO", "MAY", "OUTCOME", "TASK"], rows)
        }
        FleetView::Templates(list) => {
            let rows = list.iter().map(|one| &one.template).map(|it| {
                let model = it.model.as_ref().or(it.backend.as_ref()).map_or("the hub's".into(), Clone::clone);
                [it.name.clone(), model, preview(it.description.as_deref().unwrap_or_default(), 80)]
            });
            table("No templates; `mantisclaw fleet template save` makes one.", ["TEMPLATE", "MODEL", "FOR"], rows)
                + &lines(list.iter().filter_map(|one| one.problem.as_ref()))
        }
        FleetView::Template(template) => format!("{:#}\n", serde_json::json!(template)),
    }
}

fn cards(list: &[Card]) -> String {
    let host = |host: &Load| format!("{}, {}", host.name, host.words());
    let row = |card: &Card| {
        let Card { name, state, last_seen, vitals, .. } = card;
        let state =
            vitals.health.filter(|_| *state == Life::Running).map_or(state.to_string(), |it| format!("{state}, {it}"));
        let cost = if vitals.tokens_today == 0 { String::new() } else { money(vitals.cost_today) };
        let (seen, host) = (last_seen.map(local).unwrap_or_default(), card.host.as_ref().map(host).unwrap_or_default());
        [name.clone(), state, seen, vitals.model.clone(), vitals.tokens_today.to_string(), cost, host]
    };
    let head = ["AGENT", "STATE", "LAST SEEN", "MODEL", "TOKENS TODAY", "COST", "HOST"];
    table("No agents; `mantisclaw fleet spawn NAME` makes one.", head, list.iter().map(row))
        + &lines(list.iter().filter_map(|card| Some(format!("{}: {}", card.name, card.vitals.problem.as_ref()?))))
}

fn answers(task: &Task) -> String {
    if let ([only], Outcome::Done) = (&task.results[..], task.outcome) {
        return lines([only.reply.trim_end()]);
    }
    let parts = task
        .results
        .iter()
        .map(|part| format!("{} ({})\n{}", part.agent, part.outcome, part.reply).trim_end().to_owned());
    let end = match task.ended {
        None => Some(format!("Task {0} goes on; `mantisclaw fleet show {0}` tells how it stands.", task.id)),
        Some(_) => (task.results.len() > 1).then(|| format!("Summary\n{}", task.summary.trim_end())),
    };
    parts.chain(end).collect::<Vec<_>>().join("\n\n") + "\n"
}
