//! `plugin.yaml`: what a plugin asks for, runs and brings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use regex::Regex;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::home::plugins::FOLDER_VARIABLE;
use crate::home::{files, line_of, mcp, parse_yaml};
use crate::protocol::plugins::Variable;
use crate::protocol::text::preview;
use crate::protocol::{Problem, duration};

const FILES: [&str; 3] = ["plugin.yaml", "plugin.yml", "plugin.json"];
/// Someone must be able to read all of it before approving it.
const MOST_BYTES: usize = 64_000;
const USUAL_TIME: Duration = Duration::from_secs(300);
const LONGEST_TIME: Duration = Duration::from_secs(3600);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "lines such as \"name: weather\"")]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    author: String,
    license: String,
    homepage: String,
    #[serde(deserialize_with = "variables")]
    pub variables: BTreeMap<String, Variable>,
    pub requires: Requires,
    pub install: Vec<Step>,
    pub uninstall: Vec<Step>,
    pub health: Vec<Step>,
    pub mcp_servers: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "lists named plugins and programs")]
pub struct Requires {
    pub plugins: Vec<String>,
    pub programs: Vec<String>,
}

/// Written as its command alone, or as a mapping.
#[derive(Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Step {
    pub run: String,
    name: Option<String>,
    #[serde(default = "usual_time", deserialize_with = "time")]
    pub timeout: Duration,
}

impl Step {
    pub fn title(&self) -> String {
        preview(self.name.as_ref().unwrap_or(&self.run), 80)
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Step;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a command, in quotes if need be, or run, name and timeout")
    }

    fn visit_str<E>(self, run: &str) -> Result<Step, E> {
        Ok(Step { run: run.into(), name: None, timeout: USUAL_TIME })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Step, A::Error> {
        Step::deserialize(MapAccessDeserializer::new(map))
    }
}

fn usual_time() -> Duration {
    USUAL_TIME
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let time = duration::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)?;
    Some(time).filter(|time| *time <= LONGEST_TIME).ok_or_else(|| de::Error::custom("a step may take an hour at most"))
}

/// A name may stand alone.
fn variables<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Variable>, D::Error> {
    let all = BTreeMap::<String, Option<Variable>>::deserialize(deserializer)?;
    Ok(all.into_iter().map(|(name, variable)| (name, variable.unwrap_or_default())).collect())
}

/// Such a character could make a command look like another.
fn misleads(c: char) -> bool {
    c.is_control() && !"\n\t".contains(c) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl Manifest {
    /// With its text.
    pub fn read(folder: &Path) -> anyhow::Result<(Self, String)> {
        let Some(file) = FILES.into_iter().find(|file| folder.join(file).exists()) else {
            bail!("it has no {}. If it holds only skills, `mantisclaw skill add` takes it", FILES[0]);
        };
        let fault = |(line, cause): (Option<usize>, String)| anyhow!("{}", Problem::new(file, line, cause));
        let text = files::read_text(&folder.join(file)).map_err(fault)?.unwrap_or_default();
        ensure!(text.len() <= MOST_BYTES, "{file} may have 64 kB. Move long steps into scripts");
        Ok((Self::parse(&text).map_err(fault)?, text))
    }

    /// An error holds the line and the cause.
    pub fn parse(text: &str) -> Result<Self, (Option<usize>, String)> {
        let invalid = |error: serde_yaml::Error| (error.location().map(|at| at.line()), error.to_string());
        // This reading explains bad syntax, and refuses a key that is given twice at any depth.
        parse_yaml(text)?;
        let manifest: Self = serde_yaml::from_str(text).map_err(invalid)?;
        let place = |(path, cause): (Vec<&str>, String)| {
            (line_of(text, &path.into_iter().map(String::from).collect::<Vec<_>>()), cause)
        };
        manifest.check().map_err(place)?;
        Ok(manifest)
    }

    /// An error holds the keys that lead to the fault, and the cause.
    fn check(&self) -> Result<(), (Vec<&str>, String)> {
        let is_plain = self.name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        if !(is_plain && self.name.starts_with(char::is_alphanumeric) && self.name.len() <= 60) {
            return Err((vec!["name"], "it needs a name of lower-case letters, digits and dashes".into()));
        }
        for (name, variable) in &self.variables {
            let fault =
                |cause: &str| Err((vec!["variables", name.as_str()], format!("{}: {cause}", preview(name, 60))));
            let is_plain = name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
            if !is_plain || !name.starts_with(char::is_alphabetic) || name == FOLDER_VARIABLE {
                return fault(&format!("use upper-case letters, digits and _, and not {FOLDER_VARIABLE}"));
            }
            if variable.pattern.as_deref().is_some_and(|pattern| Regex::new(pattern).is_err()) {
                return fault("its pattern is not a regular expression");
            }
            if variable.default.as_deref().is_some_and(|default| default.contains(misleads)) {
                return fault("its default holds an invisible character");
            }
        }
        let fault = |cause: String| (vec!["mcp_servers"], cause);
        mcp::servers(&self.mcp_servers).map_err(fault)?;
        let servers = self.mcp_servers.to_string();
        let mut names = mcp::references(&servers).map(|(name, _)| name);
        if let Some(name) = names.find(|name| !self.variables.contains_key(*name) && *name != FOLDER_VARIABLE) {
            return Err(fault(format!("a server uses {name}, which is not among the variables")));
        }
        match self.terms().into_iter().find(|(_, text)| text.contains(misleads) || text.trim().is_empty()) {
            Some((what, _)) => Err((Vec::new(), format!("\"{what}\" is empty, or holds an invisible character"))),
            None => Ok(()),
        }
    }

    /// In lower case, as the settings have them.
    pub fn server_names(&self) -> Vec<String> {
        mcp::servers(&self.mcp_servers).unwrap_or_default().into_keys().collect()
    }

    /// Who made it and all that it would run, each whole.
    pub fn terms(&self) -> Vec<(String, String)> {
        let (plugins, programs) = (self.requires.plugins.join(", "), self.requires.programs.join(", "));
        let about = [
            ("author", &self.author),
            ("license", &self.license),
            ("homepage", &self.homepage),
            ("needs plugins", &plugins),
            ("needs programs", &programs),
        ];
        let given = about.into_iter().filter(|(_, text)| !text.is_empty());
        let mut terms: Vec<_> = given.map(|(what, text)| (what.to_owned(), text.clone())).collect();
        for (kind, steps) in [("install", &self.install), ("health", &self.health), ("uninstall", &self.uninstall)] {
            terms.extend((1..).zip(steps).map(|(number, step)| (format!("{kind} {number}"), step.run.trim().into())));
        }
        let servers = self.mcp_servers.as_object().into_iter().flatten();
        terms.extend(servers.map(|(name, server)| (format!("MCP server {}", preview(name, 60)), server.to_string())));
        terms
    }
}
