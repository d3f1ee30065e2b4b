//! The list of installed plugins, and what they add to the settings. It is under `data/`, out of every tool's reach.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secrets::{SHORTEST_SECRET, sounds_secret};
use super::{Config, Home, files, mcp};
use crate::protocol::plugins::{Checkup, Standing, Variable};
use crate::protocol::{Env, Problem};

pub const FILE: &str = "data/plugins.json";
/// The variable that tells a plugin's steps and servers where its files are.
pub const FOLDER_VARIABLE: &str = "PLUGIN_DIR";

/// Not `Debug`, because it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Installed {
    pub source: String,
    pub state: Standing,
    /// The text that was approved. Whatever happens in the plugin's folder, only this is followed.
    pub manifest: String,
    pub mcp_servers: Value,
    pub values: Env,
    /// The names of the variables whose values are never shown.
    pub secrets: Vec<String>,
    /// Those that it has put on the shelf.
    pub skills: Vec<String>,
    pub checkup: Option<Checkup>,
}

/// By name.
pub type Plugins = BTreeMap<String, Installed>;

/// Also by a telling name, in case the manifest forgot to say so.
pub fn is_secret(name: &str, variable: &Variable) -> bool {
    variable.secret || variable.generate || sounds_secret(name) && variable.default.is_none()
}

impl Home {
    pub fn plugins(&self) -> Result<Plugins, Problem> {
        let text = files::read_text(&self.root.join(FILE)).map_err(|(line, cause)| Problem::new(FILE, line, cause))?;
        let damaged = |error: serde_json::Error| {
            Problem::new(
                FILE,
                error.line(),
                "It is damaged, so no plugin is in use. Restore it from a backup, or delete it.",
            )
        };
        text.map_or(Ok(Plugins::new()), |text| serde_json::from_str(&text).map_err(damaged))
    }

    pub fn save_plugins(&self, plugins: &Plugins) -> anyhow::Result<()> {
        self.private_data()?;
        files::replace_private(&self.root.join(FILE), &serde_json::to_string_pretty(plugins)?)
    }

    pub fn plugin_folder(&self, name: &str) -> PathBuf {
        self.data().join("plugins").join(name)
    }

    /// The variables that its steps and servers get.
    pub fn plugin_env(&self, name: &str, plugin: &Installed) -> Env {
        let folder = (FOLDER_VARIABLE.into(), self.plugin_folder(name).to_string_lossy().into_owned());
        plugin.values.clone().into_iter().chain([folder]).collect()
    }
}

/// A server in the owner's own settings wins over a plugin's of the same name.
pub(super) fn bring(home: &Home, config: &mut Config) {
    for (name, plugin) in home.plugins().map_err(|problem| config.problems.push(problem)).unwrap_or_default() {
        let secrets = plugin.secrets.iter().filter_map(|name| plugin.values.get(name));
        config.lent.extend(secrets.filter(|value| value.len() >= SHORTEST_SECRET).cloned());
        let servers = mcp::servers(&plugin.mcp_servers).ok().filter(|_| plugin.state == Standing::Enabled);
        for (server, settings) in servers.into_iter().flatten() {
            let plugin = Some((home.plugin_folder(&name), home.plugin_env(&name, &plugin)));
            config.settings.mcp_servers.entry(server).or_insert(mcp::Server { plugin, ..settings });
        }
    }
}
