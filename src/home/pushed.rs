//! The model settings and provider keys that a hub sends to an agent on another machine. The agent's own win.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use crate::home::secrets::Variable;
use crate::home::settings::{Backend, Llm};
use crate::home::{Config, Home, files, switch};

/// Not `Debug`, because it holds secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pushed {
    llm: Map<String, Value>,
    keys: BTreeMap<String, String>,
}

/// As a settings file has it.
fn block(llm: &Llm) -> Map<String, Value> {
    let rest = [
        ("name", json!(llm.name)),
        ("max_tokens", json!(llm.max_tokens)),
        ("temperature", json!(llm.temperature)),
        ("timeout", json!(llm.timeout.as_secs_f64())),
        ("fallback", llm.fallback.iter().map(block).collect()),
    ];
    switch::fields(llm).into_iter().chain(rest.map(|(key, value)| (key.into(), value))).collect()
}

/// What it says that the defaults do not.
fn choices(llm: &Llm) -> Map<String, Value> {
    let usual = block(&Llm::default());
    block(llm).into_iter().filter(|(key, value)| usual[key] != *value).collect()
}

impl Pushed {
    /// The keys are those that the model settings use, and the vendors' usual ones in `.env`. One that merely happens
    /// to be in the hub's environment stays there.
    pub fn of(config: &Config) -> Self {
        let usual = Backend::VARIANTS.iter().flat_map(|backend| backend.key_variables()).copied();
        let filed = usual.filter(|name| config.dotenv.iter().any(|variable| variable.name == *name));
        let names = config.settings.llm.chain().flat_map(Llm::key_variables).chain(filed);
        let keys = names.filter_map(|name| Some((name.into(), config.secret(name)?.into()))).collect();
        Self { llm: choices(&config.settings.llm), keys }
    }

    pub(super) fn read(home: &Home) -> Option<Self> {
        serde_json::from_str(&files::read_text(&home.pushed_file()).ok()??).ok()
    }

    pub fn save(&self, home: &Home) -> anyhow::Result<()> {
        files::replace_private(&home.pushed_file(), &serde_json::to_string(self)?)
    }

    /// The hub's block, but for what `own` chooses. The starter's settings spell out the defaults, and choose nothing.
    pub(super) fn under(&self, own: &Llm) -> Llm {
        let merged = self.llm.clone().into_iter().chain(choices(own)).collect();
        Llm::try_from(Value::Object(merged)).unwrap_or_else(|_| own.clone())
    }

    /// The keys that `.env` lacks, as further lines of it.
    pub(super) fn variables(self, own: &[Variable]) -> Vec<Variable> {
        let is_own = |name: &str| own.iter().any(|variable| variable.name == name && !variable.value.is_empty());
        self.keys
            .into_iter()
            .filter(|(name, _)| !is_own(name))
            .map(|(name, value)| Variable { name, value, line: 0 })
            .collect()
    }
}

impl Home {
    /// What it keeps of the hub that it has joined.
    pub fn hub_data(&self) -> PathBuf {
        self.data().join("hub")
    }

    pub fn has_joined(&self) -> bool {
        self.pushed_file().exists()
    }

    pub(super) fn pushed_file(&self) -> PathBuf {
        self.hub_data().join("settings.json")
    }
}
