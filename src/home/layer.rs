//! One layer of settings, laid over those below it: a YAML file, a variable or the flags.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::home::keys;
use crate::home::settings::{Llm, Settings};
use crate::home::values::{blank, hint};
use crate::protocol::text::{near_miss, preview};

/// Sections where a skipped line would leave the agent freer than its owner meant.
const GUARDED: [&str; 2] = ["security", "budget"];
/// With more, this is hardly a settings file, and seeking a fix for each would take long.
const MOST_FAULTS: usize = 100;

/// What is wrong with one key.
pub struct Fault {
    /// The keys that lead to it, as written.
    pub path: Vec<String>,
    pub message: String,
    /// The setting or section whose value is now in doubt. A fault without one is only a skipped line.
    pub spoils: Option<&'static str>,
}

/// Applies every sound setting in `tree`, and returns the faults of the rest.
pub fn apply(settings: &mut Settings, tree: &Value) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (name, value) in tree.as_object().into_iter().flatten() {
        visit(settings, vec![name.clone()], value, &mut faults);
    }
    if faults.len() > MOST_FAULTS {
        let message =
            format!("More than {MOST_FAULTS} keys are wrong, so the rest was not read. Is this the right file?");
        faults.push(Fault { path: Vec::new(), message, spoils: Some("budget") });
    }
    faults
}

fn visit(settings: &mut Settings, path: Vec<String>, value: &Value, faults: &mut Vec<Fault>) {
    if faults.len() > MOST_FAULTS {
        return;
    }
    let key = path.join(".");
    let known = keys::names().chain(keys::sections()).find(|name| *name == key);
    let (message, spoils) = match (keys::setter(&key), known, value) {
        (Some(set), ..) => match set(settings, value) {
            Ok(()) => return,
            Err(cause) => (format!("{key}: {cause}"), known),
        },
        (None, None, _) => unknown(&key, value),
        (None, Some(_), Value::Object(fields)) => {
            for (name, value) in fields {
                visit(settings, [&path[..], std::slice::from_ref(name)].concat(), value, faults);
            }
            return;
        }
        _ if blank(value) => return,
        _ => (format!("{key} must hold indented \"key: value\" lines, with a space after each colon."), known),
    };
    faults.push(Fault { path, message, spoils });
}

fn unknown(key: &str, value: &Value) -> (String, Option<&'static str>) {
    let leaf = keys::leaf(key);
    let siblings = keys::names().chain(keys::sections());
    let misplaced = || {
        let meant = near_miss(leaf, keys::names().chain(keys::sections()).map(keys::leaf), 1)?;
        keys::names().chain(keys::sections()).find(|name| keys::leaf(name) == meant)
    };
    let meant = near_miss(key, siblings, 2).or_else(misplaced);
    let spoils = guard_of(key).or_else(|| guard_of(meant?)).or_else(|| guard_inside(value));
    let advice = if meant.is_some() { hint(meant) } else { " docs/settings.md lists them.".into() };
    (format!("\"{}\" is not a setting.{advice}", preview(key, 60)), spoils)
}

fn guard_of(key: &str) -> Option<&'static str> {
    GUARDED.into_iter().find(|section| key.split('.').next() == Some(section))
}

/// The guarded section whose settings were put under some other name, as in `limits: {tokens_per_day: 1}`.
fn guard_inside(value: &Value) -> Option<&'static str> {
    value.as_object()?.iter().find_map(|(name, value)| {
        let same = keys::names().find(|key| keys::leaf(key) == name);
        same.and_then(guard_of).or_else(|| guard_inside(value))
    })
}

/// Applies a `MANTISCLAW_*` variable or `LLM_BACKEND`. Any other name is left alone.
pub fn apply_variable(settings: &mut Settings, name: &str, text: &str) -> Vec<Fault> {
    let Some(key) = key_of(name) else { return Vec::new() };
    let structured = text.starts_with(['[', '{']) || text == "null";
    let value = structured.then(|| serde_yaml::from_str(text).ok()).flatten().unwrap_or_else(|| Value::from(text));
    apply(settings, &json!({ key: value }))
}

/// The key that a variable sets or, by its section or a slip, seems meant to set.
pub fn key_of(variable: &str) -> Option<String> {
    let name = if variable == "LLM_BACKEND" { variable } else { variable.strip_prefix("MANTISCLAW_")? };
    let flat = name.to_lowercase().replace("__", "_");
    if let Some(key) = keys::names().find(|key| key.replace('.', "_") == flat) {
        return Some(key.into());
    }
    let dotted = flat.replacen('_', ".", 1);
    let in_section = dotted.split_once('.').is_some_and(|(first, _)| keys::sections().any(|name| name == first));
    if in_section || near_miss(&dotted, keys::names(), 2).is_some() {
        return Some(dotted);
    }
    (variable != super::secrets::TOKEN_VARIABLE && keys::names().any(|key| keys::leaf(key) == flat)).then_some(flat)
}

impl TryFrom<Value> for Llm {
    type Error = String;

    fn try_from(block: Value) -> Result<Self, String> {
        let mut settings = Settings::default();
        let fault = apply(&mut settings, &json!({ "llm": block })).into_iter().next();
        fault.map_or(Ok(settings.llm), |fault| Err(fault.message))
    }
}

/// A YAML file's sections, or null if it has none. An error holds the line and the cause.
pub fn parse(text: &str) -> Result<Value, (Option<usize>, String)> {
    let invalid = |error: serde_yaml::Error| {
        let advice = "Use plain spaces and no tabs, give each key once, and quote values with special characters.";
        (error.location().map(|at| at.line()), format!("This is not valid YAML: {error}. {advice}"))
    };
    let mut tree: serde_yaml::Value = serde_yaml::from_str(text).map_err(invalid)?;
    tree.apply_merge().map_err(invalid)?;
    match serde_json::to_value(tree) {
        Ok(tree @ (Value::Object(_) | Value::Null)) => Ok(tree),
        _ => Err((None, "The file must hold \"key: value\" lines, with a space after each colon.".into())),
    }
}

/// The line of the key at `path`. The parser tells positions only in errors, so this fails on purpose at that key.
pub fn line_of(text: &str, path: &[String]) -> Option<usize> {
    path.first()?;
    let stop = Seek(path).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    Some(stop.location()?.line())
}

/// As a mapping, follows the path. As a key, says whether the path goes through it, and fails if it ends there.
#[derive(Clone, Copy)]
struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping or a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match self.0 {
            [last] if last == key => Err(E::custom("found")),
            path => Ok(path.first().is_some_and(|first| first == key)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        while let Some(on_path) = map.next_key_seed(self)? {
            if on_path {
                map.next_value_seed(Seek(&self.0[1..]))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(false)
    }
}
