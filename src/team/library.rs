//! The workflows folder. A file is read each time it is used, and a run keeps the text that it began with.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::conduct::Conduct;
use super::delegate::given;
use super::fields::{Fault, problems};
use super::names::{self, BUILT_IN};
use super::workflow::Workflow;
use crate::protocol::run::{Cause, Launch, Order};
use crate::protocol::text::{decode, preview};
use crate::protocol::view::Failure;
use crate::protocol::workflow::{Stage, plain};
use crate::protocol::{Problem, aams};
use crate::registry::{Registry, Tool};
use crate::skills::hint;
use crate::world::files::{Place, Scope, is_leftover};

const LARGEST: usize = 4_000_000;

pub struct Library<'a> {
    registry: &'a Registry,
    /// The whole workspace, whatever the allowed paths are.
    scope: Scope,
    folder: String,
}

pub struct Stored {
    pub name: String,
    /// Its name in the folder, and its path in the workspace.
    pub file: String,
    pub key: String,
    pub bytes: Vec<u8>,
    pub workflow: Workflow,
    pub problems: Vec<Problem>,
}

/// None unless the file's name is a workflow's.
fn name_of(file: &str) -> Option<&str> {
    let (name, ending) = file.rsplit_once('.')?;
    (["yaml", "yml", "json"].contains(&&*ending.to_lowercase()) && !is_leftover(file)).then_some(name)
}

fn plainly(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', ' '], "-")
}

fn text_of(bytes: &[u8]) -> Result<String, Fault> {
    let refuse = |line, message: &str| Err(Fault { line, message: message.into(), ..Fault::default() });
    match decode(bytes) {
        _ if bytes.len() > LARGEST => refuse(None, "It is over 4 MB. Split it into workflows that run each other."),
        (text, true) => {
            let line = text.lines().position(|line| line.contains('\u{fffd}')).map(|index| index + 1);
            refuse(line, "This is not UTF-8. Save the file as UTF-8.")
        }
        (text, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

/// The workflow of a run, as it was when that began.
pub fn pinned<'a>(registry: &Registry, order: &'a Order) -> Result<(&'a Launch, Workflow), String> {
    let Cause::Workflow(launch) = &order.cause else { return Err("it is not a run of a workflow".into()) };
    let kept = registry.journal.read(|db| db.content(&launch.source)).map_err(|error| error.to_string())?;
    match kept.and_then(|bytes| text_of(&bytes).ok()).map(|text| Workflow::parse(&text)) {
        Some((workflow, faults)) if faults.is_empty() => Ok((launch, workflow)),
        _ => Err(format!("the text that \"{}\" had at the time is no longer kept", launch.name)),
    }
}

impl Stored {
    /// Why it cannot be run, if it cannot.
    pub fn refusal(&self, rehearsal: bool) -> Option<String> {
        let name = &self.name;
        match self.workflow.stage {
            Stage::Archived => Some(format!("\"{name}\" is archived. Give it \"status: active\" to run it again.")),
            _ if !self.problems.is_empty() => {
                Some(self.problems.iter().fold(format!("\"{name}\" was not run:"), |all, it| format!("{all}\n{it}")))
            }
            Stage::Draft if !rehearsal => {
                Some(format!("\"{name}\" is a draft. Rehearse it with --dry-run, or give it \"status: active\"."))
            }
            _ => None,
        }
    }

    /// Those that are `set`, else those in an input that is a JSON object, else the defaults.
    pub fn values(&self, input: &str, mut set: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
        let (name, inputs) = (&self.name, &self.workflow.inputs);
        if let Some(unknown) = set.keys().find(|key| !inputs.contains_key(*key) && !BUILT_IN.contains(&key.as_str())) {
            let hint = hint(unknown, inputs.keys().map(String::as_str));
            return Err(format!("\"{name}\" has no input \"{}\".{hint}", preview(unknown, 60)));
        }
        let fields: Map<String, Value> = serde_json::from_str(input).unwrap_or_default();
        for (key, default) in inputs {
            let text = (key == "input" && !input.trim().is_empty()).then(|| input.to_owned());
            let value =
                set.remove(key).or(text).or(fields.get(key).map(plain)).or(default.clone()).ok_or_else(|| {
                    let flag = if key == "input" { "--input TEXT".into() } else { format!("--set {key}=VALUE") };
                    format!("\"{name}\" needs its \"{key}\". Give it as {flag}.")
                })?;
            set.insert(key.clone(), value);
        }
        Ok(set)
    }
}

impl<'a> Library<'a> {
    pub fn new(registry: &'a Registry) -> Self {
        let scope = Scope::new(registry.live.home()).with("./WORKSPACE", false);
        Self { registry, folder: scope.layout().locate(aams::WORKFLOWS), scope }
    }

    fn files(&self) -> Result<Vec<String>, String> {
        let names = self.scope.place(&self.folder).and_then(|folder| folder.list()).map_err(|it| it.to_string())?;
        Ok(names.into_iter().flatten().filter(|file| name_of(file).is_some()).collect())
    }

    fn file_named<'f>(name: &str, files: &'f [String]) -> Option<&'f String> {
        let exact = files.iter().find(|file| *file == name || name_of(file) == Some(name));
        exact.or_else(|| files.iter().find(|file| name_of(file).map(plainly) == Some(plainly(name))))
    }

    /// Where the workflow of this name is, or where a new one would be.
    pub fn place_for(&self, name: &str) -> Result<Place, String> {
        let is_fit = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let file = match (Self::file_named(name, &self.files()?), name_of(name)) {
            (Some(file), _) => file.clone(),
            (None, Some(stem)) if is_fit(stem) => name.into(),
            (None, None) if is_fit(name) => format!("{name}.yaml"),
            _ => {
                return Err(format!(
                    "\"{}\" is no name for a workflow. Use letters, digits and dashes.",
                    preview(name, 60)
                ));
            }
        };
        self.scope.place(&format!("{}/{file}", self.folder)).map_err(|error| error.to_string())
    }

    /// What the file would be with these bytes in it.
    pub fn read(&self, file: &str, bytes: Vec<u8>) -> Stored {
        let (text, (workflow, mut faults)) = match text_of(&bytes) {
            Ok(text) => (text.clone(), Workflow::parse(&text)),
            Err(fault) => (String::new(), (Workflow::default(), vec![fault])),
        };
        faults.extend(names::lacks(&workflow, self.registry));
        let (key, redactor) = (format!("{}/{file}", self.folder), &self.registry.live.present().redactor);
        faults.iter_mut().for_each(|fault| redactor.scrub(&mut fault.message));
        let problems = problems(&self.registry.live.home().shown(&key), &text, &faults);
        Stored { name: name_of(file).unwrap_or(file).into(), file: file.into(), key, bytes, workflow, problems }
    }

    fn load(&self, file: &str, files: &[String]) -> Stored {
        let key = format!("{}/{file}", self.folder);
        let content = self.scope.place(&key).and_then(|place| place.content());
        let twin = files.iter().find(|other| *other != file && name_of(other) == name_of(file));
        let bytes = match (content, twin) {
            (_, Some(twin)) => Err(format!("{twin} has the same name. Rename or remove one.")),
            (Ok(Some(content)), _) => content.whole().map(<[u8]>::to_vec).ok_or("It is over 4 MB.".into()),
            (Ok(None), _) => Err("It is a link to nothing. Remove it.".into()),
            (Err(error), _) => Err(error.to_string()),
        };
        bytes.map(|bytes| self.read(file, bytes)).unwrap_or_else(|cause| Stored {
            problems: vec![Problem::new(self.registry.live.home().shown(&key), None, cause)],
            ..self.read(file, Vec::new())
        })
    }

    /// Each is read as it is asked for.
    pub fn all(&self) -> Result<impl Iterator<Item = Stored>, String> {
        let files = self.files()?;
        Ok((0..files.len()).map(move |index| self.load(&files[index], &files)))
    }

    pub fn find(&self, name: &str) -> Result<Stored, String> {
        let files = self.files()?;
        Self::file_named(name, &files).map(|file| self.load(file, &files)).ok_or_else(|| {
            let names: Vec<_> = files.iter().filter_map(|file| name_of(file)).collect();
            let advice = match hint(name, names.iter().copied()) {
                _ if names.is_empty() => format!(" Write one in {}.", self.registry.live.home().shown(&self.folder)),
                hint if hint.is_empty() => format!(" There are: {}.", preview(&names.join(", "), 300)),
                hint => hint,
            };
            format!("there is no workflow \"{}\".{advice}", preview(name, 80))
        })
    }

    /// The order of its run, but for whose rights that has.
    pub fn order(
        &self,
        stored: &Stored,
        input: String,
        set: BTreeMap<String, String>,
        rehearsal: bool,
    ) -> Result<Order, Failure> {
        stored.refusal(rehearsal).map_or(Ok(()), |cause| Err(Failure::new(cause)))?;
        let mut values = stored.values(&input, set).map_err(Failure::wrong_call)?;
        values.values_mut().for_each(|value| self.registry.live.present().redactor.scrub(value));
        let source = self.registry.journal.write(|db| db.keep(&stored.bytes, self.registry.clock.now()));
        let (name, file, source) = (stored.name.clone(), stored.key.clone(), source.map_err(Failure::new)?);
        Ok(Order {
            cause: Cause::Workflow(Launch { name, file, source, values }.into()),
            task: input,
            plan: Some(given(Conduct::SPEC)),
            tokens: stored.workflow.tokens,
            rehearsal,
            ..Order::default()
        })
    }
}
