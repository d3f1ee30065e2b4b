//! Every name in a workflow must stand for something before anything runs: variables, verdicts, agents and tools.

use std::collections::BTreeSet;

use super::delegate::other_agent;
use super::fields::Fault;
use super::graph::Ancestors;
use super::workflow::{Step, Test, Work, Workflow};
use crate::protocol::text::preview;
use crate::protocol::workflow::Status;
use crate::registry::{Registry, server_of};
use crate::skills::hint;

/// What every workflow knows.
pub const BUILT_IN: [&str; 3] = ["input", "run", "changed"];
const ATTRIBUTES: [&str; 4] = ["output", "status", "verdict", "round"];
/// Each hint is sought among all names.
const ENOUGH: usize = 20;

/// `code-review` would be a subtraction.
fn variable(name: &str) -> String {
    name.trim().replace(|c: char| !c.is_alphanumeric(), "_")
}

/// What a step reads, under which of its keys.
fn reads(step: &Step) -> Vec<(&'static str, &BTreeSet<String>)> {
    let mut all = match &step.work {
        Work::Prompt(prompt) => vec![("prompt", &prompt.paths)],
        Work::Call { templates, .. } => templates.values().map(|template| ("args", &template.paths)).collect(),
    };
    all.extend(tests(step).map(|(key, test)| (key, &test.condition.paths)));
    all
}

fn tests(step: &Step) -> impl Iterator<Item = (&'static str, &Test)> {
    step.condition.iter().map(|test| ("condition", test)).chain(step.back.iter().map(|back| ("back", &back.when)))
}

/// Fills in the workflow's variables, and finds those that a step cannot have.
pub fn resolve(workflow: &mut Workflow, ancestors: &Ancestors) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (position, step) in workflow.steps.iter().enumerate() {
        let name = variable(&step.name);
        // The built-in meaning wins, and only a step that is read needs a variable.
        if BUILT_IN.contains(&&*name) {
            continue;
        }
        if workflow.inputs.contains_key(&name) || workflow.variables.insert(name.clone(), position).is_some() {
            let message = format!("An input or another step is called \"{name}\" too. Rename one.");
            faults.push(Fault::in_step(&step.name, "", message));
        }
    }
    for (position, step) in workflow.steps.iter().enumerate() {
        for (key, path) in reads(step).into_iter().flat_map(|(key, paths)| paths.iter().map(move |path| (key, path))) {
            if faults.len() < ENOUGH
                && let Err(message) = check_path(workflow, ancestors, position, path)
            {
                faults.push(Fault { word: path.clone(), ..Fault::in_step(&step.name, key, message) });
            }
        }
        for (key, test) in tests(step) {
            faults.extend(check_choices(workflow, test).err().map(|message| Fault::in_step(&step.name, key, message)));
        }
    }
    faults
}

fn check_path(workflow: &Workflow, ancestors: &Ancestors, reader: usize, path: &str) -> Result<(), String> {
    let parts: Vec<_> = path.split('.').collect();
    let (name, texts) = (parts[0], BUILT_IN.into_iter().chain(workflow.inputs.keys().map(String::as_str)));
    let has_no_parts = |whole: &str, part: &str| match part {
        "length" => Err(format!("Write \"{whole} | length\" instead of \"{path}\".")),
        _ if whole == "input" => {
            Err(format!("The input is text. Add \"inputs: [{part}]\", and write {{{{ {part} }}}}."))
        }
        _ => Err(format!("\"{whole}\" is text, and has no \"{part}\". To look for a word, write 'word' in {whole}.")),
    };
    let Some(&source) = workflow.variables.get(name) else {
        if texts.clone().any(|text| text == name) {
            return parts.get(1).map_or(Ok(()), |part| has_no_parts(name, part));
        }
        let dashed = workflow.steps.iter().find(|step| step.name.split(['-', ' ']).any(|word| word == name));
        let advice = match (dashed, hint(name, texts.chain(workflow.variables.keys().map(String::as_str)))) {
            (Some(step), _) if step.name != name => format!(" Write \"{}\" as {}.", step.name, variable(&step.name)),
            (_, hint) if hint.is_empty() => " Name an earlier step, or list it under \"inputs\".".into(),
            (_, hint) => hint,
        };
        return Err(format!("There is no variable \"{}\".{advice}", preview(name, 60)));
    };
    let (own, other) = (&workflow.steps[reader].name, &workflow.steps[source]);
    let share_a_round = || {
        let rounds = workflow.steps.iter().map(|step| &step.links.round);
        rounds.into_iter().any(|round| [reader, source].iter().all(|step| round.binary_search(step).is_ok()))
    };
    // A later step of the same round still has what it gave the round before. One beside it may or may not be over.
    let is_later = source == reader || ancestors[source].contains(reader);
    match parts[1..] {
        _ if !(ancestors[reader].contains(source) || is_later && share_a_round()) => Err(if is_later {
            format!("\"{own}\" reads \"{path}\", which is not there yet when it starts.")
        } else {
            format!("\"{own}\" reads \"{path}\", but does not wait for that step. Add \"after: [{}]\".", other.name)
        }),
        [] => Err(format!("\"{name}\" is a step. Write {name}.output for what it gave.")),
        ["verdict", ..] if other.verdicts.is_empty() => {
            Err(format!("\"{}\" gives no verdict. Add \"verdict: [approved, rejected]\" to it.", other.name))
        }
        [part, ..] if !ATTRIBUTES.contains(&part) => {
            Err(format!("A step has no \"{part}\", only {}.{}", ATTRIBUTES.join(", "), hint(part, ATTRIBUTES)))
        }
        [part, further, ..] => has_no_parts(&format!("{name}.{part}"), further),
        [_] => Ok(()),
    }
}

/// A verdict or a status that is compared with a word that it can never be.
fn check_choices(workflow: &Workflow, test: &Test) -> Result<(), String> {
    for path in &test.condition.paths {
        let Some((name, part)) = path.split_once('.') else { continue };
        let Some(step) = workflow.variables.get(name).map(|&position| &workflow.steps[position]) else { continue };
        let mentions = test.written.match_indices(path.as_str());
        for (at, _) in
            mentions.filter(|(at, _)| !test.written[..*at].ends_with(|c: char| c.is_alphanumeric() || c == '_'))
        {
            let rest = test.written[at + path.len()..].trim_start();
            let operand = rest.strip_prefix("==").or(rest.strip_prefix("!=")).map(str::trim_start);
            let word = operand.and_then(|it| it.strip_prefix(['"', '\''])?.split(['"', '\'']).next());
            let choices = match (part, word.filter(|word| !word.is_empty())) {
                ("verdict", Some(word)) if step.verdicts.iter().all(|it| it != word) => step.verdicts.join(" or "),
                ("status", Some(word)) if word.parse::<Status>().is_err() => "done, skipped or failed".into(),
                _ => continue,
            };
            if !choices.is_empty() {
                return Err(format!("{path} is {choices}, and never \"{}\".", word.unwrap_or_default()));
            }
        }
    }
    Ok(())
}

/// The agents and tools that the workflow names and this agent does not have.
pub fn lacks(workflow: &Workflow, registry: &Registry) -> Vec<Fault> {
    let (present, known) = (registry.live.present(), registry.tools.names());
    let unknown = |name: &String| {
        let is_known = known.contains(&name.as_str()) || server_of(&present, name).is_some();
        (!is_known).then(|| format!("There is no tool \"{}\".{}", preview(name, 60), hint(name, known.iter().copied())))
    };
    let mut faults = Vec::new();
    for (name, role) in &workflow.roles {
        let path: Vec<String> = ["agents", name, "tools"].map(Into::into).into();
        let fault = |message| Fault { path: path.clone(), message, ..Fault::default() };
        faults.extend(role.tools.iter().filter_map(unknown).map(fault));
    }
    for step in &workflow.steps {
        let mut found: Vec<_> = step.tools.iter().filter_map(unknown).map(|message| ("tools", message)).collect();
        found.extend(step.must_use.iter().filter_map(unknown).map(|message| ("must_use", message)));
        if let Work::Call { tool, args, .. } = &step.work {
            match registry.tools.public().find(|entry| entry.spec.name == tool) {
                Some(entry)
                    if entry.def.parameters["required"].is_array()
                        && args.as_object().is_some_and(|it| it.is_empty()) =>
                {
                    found.push(("tool", format!("\"{}\" needs args: {}.", step.name, entry.signature())));
                }
                None if !tool.contains("__") && unknown(tool).is_none() => {
                    found.push(("tool", format!("\"{tool}\" is a group. Name one of its tools.")));
                }
                _ => found.extend(unknown(tool).map(|message| ("tool", message))),
            }
        }
        if let Some(name) = step.agent.as_ref().filter(|name| !workflow.roles.contains_key(*name)) {
            match other_agent(registry, name) {
                Err(cause) => {
                    let hint = Some(hint(name, workflow.roles.keys().map(String::as_str))).filter(|it| !it.is_empty());
                    let declare = format!(" To make it a role of this agent, add agents: {{ {name}: \"You …\" }}.");
                    found.push(("agent", format!("{}.{}", cause.trim_end_matches('.'), hint.unwrap_or(declare))));
                }
                Ok(Some(_)) if !step.tools.is_empty() || !step.must_use.is_empty() => {
                    found.push(("agent", format!("\"{name}\" has its own tools. Remove \"tools\" and \"must_use\".")));
                }
                Ok(_) => {}
            }
        }
        faults.extend(found.into_iter().map(|(key, message)| Fault::in_step(&step.name, key, message)));
    }
    faults
}
