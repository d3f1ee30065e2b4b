//! What a tool is, and the box that holds them all.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Call, Present};
use crate::journal;
use crate::llm::ModelError;
use crate::protocol::chat::ToolDef;
use crate::protocol::run::{Control, Wait};
use crate::protocol::text::{near_miss, preview};
use crate::world::files::FileError;

/// The arguments are the struct, and its doc comments are what the model is told.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const SPEC: Spec;

    /// What no approval could allow, and so no one is asked about.
    fn refusal(&self) -> Result<(), String> {
        Ok(())
    }

    /// Fits what the model is told to this machine.
    fn adapt(_def: &mut ToolDef, _present: &Present) {}

    fn call(self, cx: &Call<'_>) -> impl Future<Output = Result<Output, CallError>> + Send;
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub group: Group,
    pub level: Level,
    /// Its level depends on the host, so the tool calls `admit` in place of the registry's check.
    pub by_host: bool,
}

impl Spec {
    pub const fn new(name: &'static str, group: Group, level: Level) -> Self {
        Self { name, group, level, by_host: false }
    }

    pub const fn by_host(self) -> Self {
        Self { by_host: true, ..self }
    }

    pub fn names(&self) -> [&'static str; 2] {
        [self.name, self.group.into()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Group {
    Files,
    Memory,
    Control,
    Organise,
    Body,
    Analysis,
    Skills,
    Agenda,
    Web,
    Code,
    Computer,
    Team,
    /// Only in a fleet.
    Shared,
    /// The runtime's own bookkeeping, which no model, skill or command can name.
    Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read = 1,
    Write = 2,
    Reach = 3,
}

#[derive(Debug, Default)]
pub struct Output {
    pub text: String,
    pub control: Option<Control>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), control: None }
    }
}

/// Sorted by what happens next.
#[derive(Debug, strum::Display)]
pub enum CallError {
    /// The caller is told, and may do better.
    #[strum(transparent)]
    Failed(String),
    #[strum(transparent)]
    NotFound(String),
    #[strum(transparent)]
    Denied(String),
    #[strum(transparent)]
    Halt(Halt),
}

/// Why a run cannot go on for now.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("{0}")]
    Wait(Wait),
    #[error(transparent)]
    Model(#[from] ModelError),
    /// Only the owner can tell how to go on.
    #[error("{0}")]
    Blocked(String),
}

impl From<journal::Error> for Halt {
    fn from(error: journal::Error) -> Self {
        Self::Wait(Wait::Disk(error.to_string()))
    }
}

impl<E: Into<Halt>> From<E> for CallError {
    fn from(error: E) -> Self {
        Self::Halt(error.into())
    }
}

impl From<FileError> for CallError {
    fn from(error: FileError) -> Self {
        match error.to_string() {
            cause if error.is_disk_full() => Halt::Wait(Wait::Disk(cause)).into(),
            cause => Self::Failed(cause),
        }
    }
}

type Prepare = for<'a> fn(Value, &'a Call<'a>) -> serde_json::Result<Result<Work<'a>, String>>;
type Work<'a> = BoxFuture<'a, Result<Output, CallError>>;

pub struct Entry {
    pub spec: Spec,
    pub def: ToolDef,
    /// Checks the arguments. Nothing acts until the future is polled.
    pub(super) prepare: Prepare,
    adapt: fn(&mut ToolDef, &Present),
}

#[derive(Clone, Default)]
pub struct Toolbox(Vec<Arc<Entry>>);

impl Toolbox {
    pub fn with<T: Tool>(mut self) -> Self {
        let prepare: Prepare =
            |args, cx| serde_json::from_value(args).map(|tool: T| tool.refusal().map(|()| tool.call(cx).boxed()));
        self.0.push(Arc::new(Entry { spec: T::SPEC, def: describe::<T>(), prepare, adapt: T::adapt }));
        self
    }

    /// All but the runtime's own.
    pub fn public(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.iter().map(Arc::as_ref).filter(|entry| entry.spec.group != Group::Runtime)
    }

    /// The names of the tools and of their groups.
    pub fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.public().flat_map(|entry| entry.spec.names()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub(super) fn exact(&self, name: &str) -> Option<&Entry> {
        self.0.iter().map(Arc::as_ref).find(|entry| entry.spec.name == name)
    }

    /// By name, whatever its case and separators; then by a slip. The more a tool can do, the less is guessed.
    pub fn resolve(&self, name: &str) -> Result<&Entry, String> {
        let wanted = plain(name.strip_prefix("functions.").unwrap_or(name));
        let names: Vec<_> = self.public().map(|entry| plain(entry.spec.name)).collect();
        let nearest = near_miss(&wanted, names.iter().map(String::as_str), 2);
        let Some((entry, found)) = self.public().zip(&names).find(|(_, name)| Some(name.as_str()) == nearest) else {
            return Err(format!("there is no tool \"{}\"", preview(name, 60)));
        };
        if strsim::osa_distance(&wanted, found) <= Level::Reach as usize - entry.spec.level as usize {
            return Ok(entry);
        }
        Err(format!("there is no tool \"{name}\". Did you mean \"{}\"?", entry.spec.name))
    }
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Only the schema words that every server takes: they cost bytes in each request, and some servers refuse the rest.
fn describe<T: Tool>() -> ToolDef {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let full = generator.into_root_schema_for::<T>().to_value();
    let one_line = |text: &Value| text.as_str().unwrap_or_default().replace('\n', " ");
    let reduce = |field: &Value| {
        let kind = field["type"].as_array().map_or(&field["type"], |kinds| &kinds[0]);
        let mut reduced = json!({ "type": kind });
        for word in ["enum", "items", "description"].into_iter().filter(|word| field.get(word).is_some()) {
            reduced[word] = if word == "description" { one_line(&field[word]).into() } else { field[word].clone() };
        }
        reduced
    };
    let fields = full["properties"].as_object().into_iter().flatten();
    let properties: Map<_, _> = fields.map(|(name, field)| (name.clone(), reduce(field))).collect();
    let mut parameters = json!({ "type": "object", "properties": properties });
    if let Some(required) = full.get("required") {
        parameters["required"] = required.clone();
    }
    ToolDef { name: T::SPEC.name.into(), description: one_line(&full["description"]), parameters }
}

impl Entry {
    pub fn def_for(&self, present: &Present) -> ToolDef {
        let mut def = self.def.clone();
        (self.adapt)(&mut def, present);
        def
    }

    /// Mends what is sloppy but clear: the case of a name, a null for nothing, a number in quotes or without them.
    pub(super) fn mend(&self, args: &Value) -> Value {
        let (Some(given), Some(fields)) = (args.as_object(), self.def.parameters["properties"].as_object()) else {
            return if args.is_null() { json!({}) } else { args.clone() };
        };
        let mend = |(name, value): (&String, &Value)| {
            let Some((name, field)) = fields.iter().find(|(field, _)| plain(field) == plain(name)) else {
                return (name.clone(), value.clone());
            };
            let value = match (field["type"].as_str(), value) {
                (Some("string"), Value::Number(_) | Value::Bool(_) | Value::Object(_)) => value.to_string().into(),
                (Some("string"), Value::String(text)) if field.get("enum").is_some() => {
                    text.trim().to_lowercase().into()
                }
                (Some("integer" | "number" | "boolean" | "object" | "array"), Value::String(text)) => {
                    text.parse().unwrap_or_else(|_| value.clone())
                }
                _ => value.clone(),
            };
            (name.clone(), value)
        };
        Value::Object(given.iter().filter(|(_, value)| !value.is_null()).map(mend).collect())
    }

    /// As in `read_file{path, offset?}`.
    pub fn signature(&self) -> String {
        let required = self.def.parameters["required"].as_array();
        let mark = |name: &String| if required.is_some_and(|all| all.iter().any(|one| one == name)) { "" } else { "?" };
        let fields = self.def.parameters["properties"].as_object().into_iter().flat_map(Map::keys);
        format!(
            "{}{{{}}}",
            self.spec.name,
            fields.map(|name| format!("{name}{}", mark(name))).collect::<Vec<_>>().join(", ")
        )
    }
}
