//! The `skill` commands and what they answer.

use clap::Subcommand;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Subcommand)]
#[serde(rename_all = "snake_case")]
pub enum SkillCommand {
    /// Every skill, and what is wrong with it or missing for it
    List,
    /// Run a skill: its steps, or the model with its instructions
    Run {
        name: String,
        /// An input
        #[arg(long, value_name = "K=V", value_parser = pair)]
        #[serde(default)]
        set: Vec<(String, String)>,
    },
    /// Look for skills in ClawHub and skills.sh
    Search {
        /// What the skill should do
        text: String,
    },
    /// Install a skill
    Add {
        /// A file, a folder, a URL, a git repository, what `skill search` found, or run:N for the steps of that run
        #[arg(value_parser = source)]
        source: String,
        /// Install it under this name; of a source with several skills, take this one
        #[arg(long)]
        name: Option<String>,
    },
    /// Put a skill aside, into .removed/ in the skills folder
    Remove { name: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkillView {
    pub name: String,
    pub description: String,
    /// Why it cannot be used: a fault with its file and line, or what this machine lacks.
    pub problem: Option<String>,
    /// Relative to the workspace.
    pub file: String,
    /// 0 for instructions to the model.
    pub steps: usize,
    pub inputs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listings {
    pub skills: Vec<Listing>,
    /// Why a registry's skills are missing.
    pub problems: Vec<String>,
}

/// A skill in a public registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    pub description: String,
    /// What `skill add` takes.
    pub source: String,
    /// Where a person can read it.
    pub page: String,
    pub installs: Option<u64>,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as file=a.md")?;
    Ok((key.into(), value.into()))
}

/// A path is made absolute where it is typed, since the daemon has another working folder.
pub(super) fn source(text: &str) -> std::io::Result<String> {
    if text.starts_with("~/") || text.contains(':') && !std::path::Path::new(text).exists() {
        return Ok(text.into());
    }
    Ok(std::path::absolute(text)?.to_string_lossy().into_owned())
}
