//! A workflow, read from its text alone.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::Value;

use super::fields::{self, Fault, Fields, list, number, text, time};
use super::graph::{self, Links};
use super::names;
use super::template::Template;
use crate::protocol::workflow::{Stage, plain};
use crate::skills::condition::Condition;

const KEYS: [&str; 8] = ["steps", "name", "description", "status", "inputs", "agents", "timeout", "tokens"];
const STEP_KEYS: [&str; 15] = [
    "prompt",
    "description",
    "agent",
    "tools",
    "must_use",
    "verdict",
    "tool",
    "args",
    "next",
    "after",
    "condition",
    "back",
    "retries",
    "timeout",
    "on_failure",
];
const MOST_STEPS: usize = 10_000;
const MOST_TRIES: u64 = 100;
const SEND_BACKS: u64 = 2;
const TIME: Duration = Duration::from_secs(2 * 3600);

#[derive(Debug, Default)]
pub struct Workflow {
    pub description: String,
    pub stage: Stage,
    /// Each with its default; one without must be given.
    pub inputs: BTreeMap<String, Option<String>>,
    pub roles: BTreeMap<String, Role>,
    pub timeout: Duration,
    pub tokens: Option<u64>,
    /// Each comes after those that it waits for. None, if the file has a fault.
    pub steps: Vec<Step>,
    /// Each step's position, by the name that expressions know it by.
    pub variables: HashMap<String, usize>,
}

/// An agent that the file itself declares: this one, in a part.
#[derive(Debug)]
pub struct Role {
    pub prompt: String,
    pub tools: Vec<String>,
}

#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub work: Work,
    pub agent: Option<String>,
    pub tools: Vec<String>,
    pub must_use: Vec<String>,
    pub verdicts: Vec<String>,
    pub next: Vec<String>,
    pub after: Vec<String>,
    pub condition: Option<Test>,
    pub back: Option<Back>,
    pub retries: u64,
    pub timeout: Option<Duration>,
    /// Its failure stops nothing.
    pub optional: bool,
    pub links: Links,
}

#[derive(Debug)]
pub enum Work {
    Prompt(Template),
    /// Each text in `args` is a template, and has its entry in `templates`.
    Call {
        tool: String,
        args: Value,
        templates: HashMap<String, Template>,
    },
}

#[derive(Debug)]
pub struct Back {
    pub to: String,
    pub when: Test,
    pub times: u64,
}

#[derive(Debug)]
pub struct Test {
    pub written: String,
    pub condition: Condition,
}

fn test(value: &Value) -> Result<Test, String> {
    let written = text(value)?.trim().to_owned();
    let bare = written.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(&written);
    let condition = Condition::parse(bare).map_err(|cause| {
        let advice =
            if ["&&", "||", "==="].iter().any(|sign| bare.contains(sign)) { " Write and, or and ==." } else { "" };
        format!("it is not an expression: {cause}.{advice}")
    })?;
    Ok(Test { written, condition })
}

fn template(source: &str) -> Result<Template, String> {
    Template::parse(source)
        .map_err(|cause| format!("it is not a template: {cause}. For plain braces, write {{{{ '{{{{' }}}}."))
}

fn work(step: &Fields<'_>, name: &str) -> Option<Work> {
    match (step.has("prompt"), step.has("tool")) {
        (true, false) if !step.has("args") => step.get("prompt", |value| match text(value)? {
            prompt if prompt.trim().is_empty() => Err("it is empty. Say what the step is to do.".into()),
            prompt => template(&prompt).map(Work::Prompt),
        }),
        (false, true) => {
            for key in ["agent", "tools", "must_use", "verdict"].into_iter().filter(|key| step.has(key)) {
                step.fault(key, format!("\"{key}\" is for a step with a prompt, and \"{name}\" calls a tool."));
            }
            let mut templates = HashMap::new();
            let args = step.get("args", |args| {
                args.as_object().ok_or("give each argument by name, as in { path: notes.md }.")?;
                let mut texts = Vec::new();
                crate::skills::map_texts(args, &mut |text| {
                    texts.push(text.to_owned());
                    String::new()
                });
                templates =
                    texts.into_iter().map(|text| template(&text).map(|it| (text, it))).collect::<Result<_, _>>()?;
                Ok(args.clone())
            });
            let args = args.unwrap_or_else(|| serde_json::json!({}));
            Some(Work::Call { tool: step.get("tool", text)?, args, templates })
        }
        _ => {
            step.fault("tool", format!("\"{name}\" needs either a prompt, or a tool with its args."));
            None
        }
    }
}

fn back(back: &Fields<'_>) -> Option<Back> {
    if !back.has("to") || !back.has("when") {
        back.fault("", "Write it as back: { to: draft, when: \"review.verdict == 'rejected'\", times: 2 }.".into());
    }
    let times = back.get("times", |value| number(value, 1, MOST_TRIES)).unwrap_or(SEND_BACKS);
    back.get("to", text).zip(back.get("when", test)).map(|(to, when)| Back { to, when, times })
}

fn step(name: &str, step: &Fields<'_>) -> Option<Step> {
    let names = |key| step.get(key, list).unwrap_or_default();
    let optional = |value: &Value| match plain(value).trim().to_lowercase().as_str() {
        "stop" => Ok(false),
        "continue" | "skip" => Ok(true),
        _ => Err("it must be stop or continue.".to_owned()),
    };
    let verdicts = |value| {
        Some(list(value)?).filter(|all| all.len() > 1).ok_or("list two or more, as in [approved, rejected].".into())
    };
    Some(Step {
        name: name.into(),
        agent: step.get("agent", text).map(|agent| agent.trim().to_owned()).filter(|agent| !agent.is_empty()),
        tools: names("tools"),
        must_use: names("must_use"),
        verdicts: step.get("verdict", verdicts).unwrap_or_default(),
        next: names("next"),
        after: names("after"),
        condition: step.get("condition", test),
        back: step.part("back", &["to", "when", "times"]).and_then(|fields| back(&fields)),
        retries: step.get("retries", |value| number(value, 0, MOST_TRIES)).unwrap_or(0),
        timeout: step.get("timeout", time),
        optional: step.get("on_failure", optional).unwrap_or(false),
        links: Links::default(),
        work: work(step, name)?,
    })
}

fn inputs(value: &Value) -> Result<BTreeMap<String, Option<String>>, String> {
    match value.as_object() {
        Some(all) => Ok(all.iter().map(|(name, it)| (name.clone(), (!it.is_null()).then(|| plain(it)))).collect()),
        None => Ok(list(value)?.into_iter().map(|name| (name, None)).collect()),
    }
}

impl Workflow {
    /// As much as could be read, and what is wrong with it.
    pub fn parse(source: &str) -> (Self, Vec<Fault>) {
        let tree = match fields::tree(source) {
            Ok(tree) => tree,
            Err(fault) => return (Self::default(), vec![fault]),
        };
        let faults = RefCell::default();
        let file = Fields::new(&tree, Vec::new(), &KEYS, &faults);
        let role = |(name, role): (&str, Fields<'_>)| {
            let (prompt, tools) = (role.get("prompt", text), role.get("tools", list).unwrap_or_default());
            (name.to_owned(), Role { prompt: prompt.unwrap_or_else(|| name.into()).trim().into(), tools })
        };
        let stage = |value| plain(value).trim().parse().or(Err("it must be draft, active or archived.".to_owned()));
        let mut workflow = Self {
            description: file.get("description", text).unwrap_or_default().trim().into(),
            stage: file.get("status", stage).unwrap_or_default(),
            inputs: file.get("inputs", inputs).unwrap_or_default(),
            roles: file.parts("agents", &["prompt", "tools"]).into_iter().map(role).collect(),
            timeout: file.get("timeout", time).unwrap_or(TIME),
            tokens: file.get("tokens", |value| number(value, 1, 1_000_000_000_000)),
            ..Self::default()
        };
        let parts = file.parts("steps", &STEP_KEYS);
        let steps: Vec<_> = parts.iter().take(MOST_STEPS).filter_map(|(name, part)| step(name, part)).collect();
        if parts.len() > MOST_STEPS {
            file.fault("steps", format!("A workflow may have {MOST_STEPS} steps, and this has {}.", parts.len()));
        } else if parts.is_empty() && faults.borrow().is_empty() {
            file.fault("steps", "It has no steps. Write them as steps: { draft: { prompt: \"…\" } }.".into());
        }
        let mut faults = faults.take();
        if faults.is_empty() {
            match graph::arrange(steps) {
                Ok((steps, ancestors)) => {
                    workflow.steps = steps;
                    faults = names::resolve(&mut workflow, &ancestors);
                }
                Err(found) => faults = found,
            }
        }
        (workflow, faults)
    }
}
