//! The `mcp_servers` setting, in the form that other MCP clients use.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::Config;
use crate::protocol::Env;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Server {
    pub command: Option<String>,
    pub args: Vec<Value>,
    pub env: BTreeMap<String, Value>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, Value>,
    pub description: String,
    pub disabled: bool,
    /// Of a plugin's server: the plugin's folder, and its variables, which are the only ones that it may name.
    #[serde(skip)]
    pub plugin: Option<(PathBuf, Env)>,
}

pub fn servers(value: &Value) -> Result<BTreeMap<String, Server>, String> {
    let all: Option<BTreeMap<String, Server>> = serde_json::from_value(value.clone())
        .map_err(|_| "Give each server a name, with a \"command\" (and a list of \"args\") or a \"url\" below it.")?;
    let check = |(name, server): (String, Server)| {
        if name.contains("__") || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(format!("The name \"{name}\" may hold only letters, digits, dashes and single underscores."));
        }
        if server.command.is_some() == server.url.is_some() {
            return Err(format!("\"{name}\" needs either a \"command\" or a \"url\"."));
        }
        Ok((name.to_lowercase(), server))
    };
    all.into_iter().flatten().filter(|(_, server)| !server.disabled).map(check).collect()
}

/// The variables that `text` refers to, as `${NAME}` or `.env:NAME`, each with the text that refers to it.
pub fn references(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = text.match_indices("${").chain(text.match_indices(".env:"));
    starts.map(|(at, mark)| {
        let rest = &text[at + mark.len()..];
        let name = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())];
        let closed = mark == "${" && rest[name.len()..].starts_with('}');
        (name, &text[at..at + mark.len() + name.len() + usize::from(closed)])
    })
}

impl Server {
    /// Its secrets: what its environment and headers take from variables, and what they spell out under a telling name.
    pub(super) fn secrets<'a>(
        &'a self,
        config: &'a Config,
        telling: fn(&str) -> bool,
    ) -> impl Iterator<Item = &'a str> {
        let values = self
            .env
            .iter()
            .chain(&self.headers)
            .filter(move |(name, _)| telling(name))
            .filter_map(|(_, value)| value.as_str());
        values.flat_map(|text| {
            references(text).filter_map(|(name, _)| config.secret(name)).chain(text.rsplit(' ').next())
        })
    }
}

impl Config {
    /// A text in a server's settings, with its variables filled in.
    pub fn filled(&self, server: &Server, value: &Value) -> Result<String, String> {
        let Some(text) = value.as_str() else { return Ok(value.to_string()) };
        references(text).try_fold(text.to_owned(), |filled, (name, written)| {
            let value = match &server.plugin {
                Some((_, values)) => values.get(name).map_or("", String::as_str),
                None => self.secret(name).ok_or_else(|| format!("{name} is not set in .env"))?,
            };
            Ok(filled.replacen(written, value, 1))
        })
    }

    /// What any program needs of the environment, and no secret.
    pub fn plain_env(&self) -> Env {
        let names = ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SYSTEMROOT", "APPDATA", "USERPROFILE"];
        names.into_iter().filter_map(|name| Some((name.into(), self.secret(name)?.into()))).collect()
    }
}
