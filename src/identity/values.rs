//! Reads the values of settings. Each error gives the cause and the way out.

use std::collections::BTreeMap;

use chrono_tz::Tz;
use regex::Regex;

use super::agenda::{DoneWhen, Grant, SkillCall};
use super::{hint, quoted};
use crate::markdown::{items, unquote};
use crate::protocol::text::near_miss;
use crate::protocol::zone_named;

pub fn flag(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{} is neither yes nor no. Write \"true\" or \"false\".", quoted(text))),
    }
}

pub fn zone(text: &str) -> Result<Tz, String> {
    zone_named(text).map_err(|likely| {
        let fix = hint(likely, "Write an IANA name such as \"Europe/Berlin\".");
        format!("{} is not a time zone. {fix}", quoted(text))
    })
}

pub fn globs(text: &str) -> Result<Vec<String>, String> {
    let glob = |item: &str| match globset::Glob::new(item) {
        _ if item.contains("://") => match url::Url::parse(item) {
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => Ok(url.into()),
            _ => Err("This is not an http or https URL, or it holds a password. An account in account.md can do that."
                .into()),
        },
        Ok(_) => Ok(item.to_owned()),
        Err(error) => {
            Err(format!("{} is not a glob ({}). Write one such as \"post/*.md\".", quoted(item), error.kind()))
        }
    };
    items(text).into_iter().map(glob).collect()
}

pub fn regex(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let literal = quoted(&regex::escape(text));
        format!("{} is not a regular expression ({cause}). To match it as it stands, write {literal}.", quoted(text))
    })
}

pub fn tools(text: &str, known: &[&str]) -> Result<Vec<String>, String> {
    let tool = |name: &str| {
        let wanted = name.replace('-', "_");
        let found = known.iter().find(|tool| tool.replace('-', "_").eq_ignore_ascii_case(&wanted));
        // One tool of an MCP server, whose list is known only when it runs.
        let of_server = name.split_once("__").filter(|(server, _)| known.contains(server)).map(|_| name.to_owned());
        found.map(|tool| tool.to_string()).or(of_server).ok_or_else(|| {
            let fix = hint(near_miss(name, known.iter().copied(), 2), "\"mantisclaw tool list\" shows them.");
            format!("{} is not a tool or a group of tools. {fix}", quoted(name))
        })
    };
    let names = items(text).into_iter().flat_map(str::split_whitespace);
    names.filter(|name| *name != "and").map(|name| tool(unquote(name))).collect()
}

pub fn grants(text: &str) -> Result<Vec<Grant>, String> {
    let grant = |item: &str| {
        let (path, note) = item.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')).unwrap_or((item, ""));
        let (path, read_only) = match note.to_lowercase().replace([' ', '-', '_', '/'], "").as_str() {
            "read" | "readonly" | "ro" => (path, true),
            "write" | "readwrite" | "rw" => (path, false),
            // A slip here would otherwise be taken for part of the folder's name.
            note if near_miss(note, ["read", "readonly"], 1).is_some() => {
                return Err(format!("{} has an unknown note. Did you mean \"(read)\"?", quoted(item)));
            }
            _ => (item, false),
        };
        match unquote(path) {
            "" => Err(format!("{} names no folder. Write one such as \"/var/log (read)\".", quoted(item))),
            path => Ok(Grant { path: path.into(), read_only }),
        }
    };
    items(text).into_iter().map(grant).collect()
}

pub fn skill(text: &str) -> Result<SkillCall, String> {
    let refuse = || format!("{} is not a call of a skill. Write it as \"archive file=a.md\".", quoted(text));
    let (name, mut rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let mut input = BTreeMap::new();
    while !rest.trim().is_empty() {
        let (key, after) = rest.trim_start().split_once('=').ok_or_else(refuse)?;
        let quote = [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find(|(open, _)| after.starts_with(*open));
        let (value, after) = match quote {
            Some((open, close)) => after[open.len_utf8()..].split_once(close).ok_or_else(refuse)?,
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        if key.is_empty() || key.contains(char::is_whitespace) || input.insert(key.into(), value.into()).is_some() {
            return Err(refuse());
        }
        rest = after;
    }
    if name.contains('=') { Err(refuse()) } else { Ok(SkillCall { name: unquote(name).into(), input }) }
}

/// `50000`, `50,000`, `50k`, `1.5M`.
pub fn count(text: &str) -> Result<u64, String> {
    let plain = text.to_lowercase().replace("tokens", "").replace([',', '_', ' '], "");
    let scaled = [('k', 1e3), ('m', 1e6)].into_iter().find_map(|(unit, scale)| {
        let amount = plain.strip_suffix(unit)?.parse::<f64>().ok().filter(|_| !text.contains(','))? * scale;
        (0.0..1e18).contains(&amount).then_some(amount.round() as u64)
    });
    let refuse = || format!("{} is not a number of tokens. Write one such as \"50000\" or \"50k\".", quoted(text));
    scaled.or_else(|| plain.parse().ok()).ok_or_else(refuse)
}

pub fn done_when(text: &str) -> Result<DoneWhen, String> {
    let lower = text.to_ascii_lowercase();
    let before = |word: &str| lower.trim_end_matches('.').strip_suffix(word).map(|start| unquote(&text[..start.len()]));
    if let Some(command) = before(" succeeds").filter(|_| text.starts_with('`')) {
        Ok(DoneWhen::Succeeds(command.trim_matches('`').into()))
    } else if let Some(at) = lower.find(" contains ") {
        Ok(DoneWhen::Contains(unquote(&text[..at]).into(), unquote(&text[at + " contains ".len()..]).into()))
    } else if let Some(path) = before(" exists") {
        Ok(DoneWhen::Exists(path.into()))
    } else {
        Err(format!(
            "{} cannot be checked. Write \"PATH exists\", \"PATH contains TEXT\" or \"`COMMAND` succeeds\".",
            quoted(text)
        ))
    }
}

pub fn selector(text: &str) -> Result<String, String> {
    if text.starts_with('/') || dom_query::Matcher::new(text).is_ok() {
        return Ok(text.into());
    }
    Err(format!(
        "{} is neither a CSS selector nor a JSON pointer. Write one such as \"#price\" or \"/items/0\".",
        quoted(text)
    ))
}

pub fn granted_variable(text: &str) -> Result<String, String> {
    match variable(text)? {
        name if name.starts_with("MANTISCLAW_") => Err(format!("{name} is the daemon's own, and code never gets it.")),
        name => Ok(name),
    }
}

/// The name in `.env:NAME`. The error never repeats the text, which may be the secret itself.
pub fn variable(text: &str) -> Result<String, String> {
    let text = unquote(text.trim_start_matches(['→', '⇒', '➜', '-', '=', '>', ' ']));
    let marked = [".env:", "env:", "$"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let name = marked.unwrap_or(text).trim().trim_matches(['{', '}']);
    let one_case = name == name.to_uppercase() || (marked.is_some() && name == name.to_lowercase());
    let random = |part: &str| part.len() > 15 && part.contains(|c: char| c.is_ascii_digit());
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if well_formed && one_case && !name.split('_').any(random) {
        return Ok(name.into());
    }
    Err("This is not the name of a variable, and may be the secret itself. Put the secret in .env and write \
         \".env:NAME\" here."
        .into())
}
