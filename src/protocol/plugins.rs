//! The `plugin` commands and what they answer.

use std::collections::BTreeMap;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::Time;
use super::skills::{pair, source};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum PluginCommand {
    /// The installed plugins, with the result of their last health check
    List,
    /// Show what a plugin would run; with --approve, run that and install it
    Add {
        /// A git repository, with #FOLDER for a part of it, or a folder
        #[arg(value_parser = source)]
        source: String,
        /// The code that was shown with its steps
        #[arg(long, value_name = "CODE")]
        approve: Option<String>,
        /// One of its variables; the value .env:NAME takes that secret
        #[arg(long, value_name = "K=V", value_parser = pair)]
        #[serde(default)]
        set: Vec<(String, String)>,
    },
    /// Change a plugin's variables
    Set {
        name: String,
        /// The value .env:NAME takes that secret
        #[arg(required = true, value_name = "K=V", value_parser = pair)]
        values: Vec<(String, String)>,
    },
    /// Run the health checks of one plugin, or of all that are enabled
    Check { name: Option<String> },
    /// Bring back a plugin's skills and MCP servers
    Enable { name: String },
    /// Take away its skills and MCP servers, and keep it installed
    Disable { name: String },
    /// Run its uninstall steps, and delete it
    Remove {
        name: String,
        /// Even if a step fails
        #[arg(long)]
        #[serde(default)]
        force: bool,
    },
}

impl PluginCommand {
    /// The installed plugin that it names.
    pub fn plugin(&self) -> Option<&str> {
        match self {
            Self::List | Self::Add { .. } => None,
            Self::Check { name } => name.as_deref(),
            Self::Set { name, .. } | Self::Enable { name } | Self::Disable { name } | Self::Remove { name, .. } => {
                Some(name)
            }
        }
    }
}

/// What is shown before anything runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub version: String,
    pub description: String,
    pub source: String,
    /// Each step, server and skill: its kind, and its whole text.
    pub terms: Vec<(String, String)>,
    pub variables: BTreeMap<String, Variable>,
    /// Why it cannot be installed yet.
    pub lacks: Vec<String>,
    /// The hash of all its files. Approving it approves those and no others.
    pub code: String,
}

/// As a manifest declares it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "settings such as description, secret and default")]
pub struct Variable {
    pub description: String,
    pub secret: bool,
    pub optional: bool,
    pub default: Option<String>,
    /// Without a value, it gets a random one, which is secret.
    pub generate: bool,
    /// A regular expression that the value must match.
    pub pattern: Option<String>,
}

impl Variable {
    pub fn is_needed(&self) -> bool {
        !self.optional && !self.generate && self.default.is_none()
    }

    /// What it is if no value is given, in words.
    pub fn otherwise(&self) -> String {
        match &self.default {
            Some(default) => format!("default: {default}"),
            None if self.generate => "default: a random secret".into(),
            None if self.optional => "optional".into(),
            None => "required".into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PluginView {
    pub name: String,
    pub version: String,
    pub description: String,
    pub source: String,
    pub state: Standing,
    pub skills: Vec<String>,
    pub mcp_servers: Vec<String>,
    pub checkup: Option<Checkup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Enabled,
    Disabled,
    /// Its install steps are running, or were cut short.
    Unfinished,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkup {
    pub at: Time,
    /// Each check that failed, with its cause.
    pub failed: Vec<String>,
}
