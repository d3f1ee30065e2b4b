//! Values as people write them. No error repeats a value that could be a secret.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::time::Duration;

use chrono_tz::Tz;
use serde_json::{Map, Value};
use strum::VariantArray;
use url::Url;

use crate::home::settings::{Backend, Embeddings, Llm, Planner};
use crate::protocol::models::{Price, parse_money};
use crate::protocol::text::near_miss;
use crate::protocol::{duration, zone_named};

pub fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null => Err("It has no value. Give one, or remove the line.".into()),
        Value::Array(_) | Value::Object(_) => Err("It takes one value, not a list or further keys.".into()),
    }
}

/// Whether nothing is said here, at any depth.
pub fn blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

pub fn optional<T>(value: &Value, read: fn(&Value) -> Result<T, String>) -> Result<Option<T>, String> {
    let unset = blank(value) || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("none"));
    (!unset).then(|| read(value)).transpose()
}

/// A whole number: `2000000`, `2_000_000`, `2,000,000`, `2e6`, `2000k` or `2M`.
pub fn number<T: TryFrom<u64>>(value: &Value, range: RangeInclusive<u64>) -> Result<T, String> {
    // YAML reads 200.000 as 200, and much of the world as 200000.
    if *range.end() > 100_000 && value.is_f64() && value.as_f64().is_some_and(|n| n < 1000.0) {
        return Err("Write the number without a point, such as 200000 or 200k.".into());
    }
    let mut digits = text(value)?.to_lowercase().replace(['_', ' '], "");
    if digits.split(',').skip(1).all(|group| group.len() == 3) {
        digits = digits.replace(',', "");
    }
    let whole = digits.replace('k', "e3").replace('m', "e6").parse::<f64>().ok();
    whole
        .filter(|n| n.fract() == 0.0 && *n >= 0.0 && range.contains(&(*n as u64)))
        .and_then(|n| T::try_from(n as u64).ok())
        .ok_or_else(|| format!("It must be a whole number from {} to {}.", range.start(), range.end()))
}

pub fn temperature(value: &Value) -> Result<f64, String> {
    let number = text(value)?.parse().ok().filter(|n| (0.0..=2.0).contains(n));
    number.ok_or_else(|| "It must be a number from 0 to 2, such as 0.7.".into())
}

pub fn duration(value: &Value) -> Result<Duration, String> {
    duration::parse(&text(value)?)
}

pub fn at_least(value: &Value, millis: u64) -> Result<Duration, String> {
    let long_enough = Some(duration(value)?).filter(|time| *time >= Duration::from_millis(millis));
    long_enough.ok_or_else(|| format!("It must be at least {millis}ms."))
}

pub fn zone(value: &Value) -> Result<Tz, String> {
    zone_named(&text(value)?)
        .map_err(|likely| format!("It must be an IANA time zone, such as Europe/Berlin.{}", hint(likely)))
}

pub fn backend(name: &str) -> Result<Backend, String> {
    choice(&name.into(), &Backend::VARIANTS.iter().map(|&backend| (backend.into(), backend)).collect::<Vec<_>>())
}

pub fn money(value: &Value) -> Result<f64, String> {
    parse_money(&text(value)?)
}

/// One amount for every token, or one for each kind.
pub fn price(value: &Value) -> Result<Price, String> {
    const KINDS: [&str; 4] = ["input", "output", "cached", "cache_write"];
    let wrong = || {
        "It takes what a million tokens cost, as in {input: 3, output: 15, cached: 0.3}, or 0 for a free model."
            .to_owned()
    };
    let [input, output, cached, cache_write] = match value.as_object() {
        Some(kinds) if kinds.keys().any(|kind| !KINDS.contains(&kind.as_str())) => return Err(wrong()),
        Some(_) => KINDS.map(|kind| optional(&value[kind], money)),
        None => KINDS.map(|_| money(value).map(Some).map_err(|_| wrong())),
    };
    let (input, output) = input?.zip(output?).ok_or_else(wrong)?;
    // Those who count writes to their cache charge a quarter more for them.
    Ok(Price { input, output, cached: cached?.unwrap_or(input), cache_write: cache_write?.unwrap_or(input * 1.25) })
}

/// A list of `llm` blocks, or one alone.
pub fn fallback(value: &Value) -> Result<Vec<Llm>, String> {
    let block = |(number, block): (usize, &Value)| match block {
        Value::Object(fields) if fields.contains_key("fallback") => {
            Err(format!("Block {number} has fallbacks of its own. Put them all in one list."))
        }
        Value::Object(_) if blank(&block["backend"]) && blank(&block["base_url"]) => {
            Err(format!("Block {number} needs a backend: it takes nothing over from the first."))
        }
        Value::Object(_) => Llm::try_from(block.clone()).map_err(|cause| format!("In block {number}, {cause}")),
        _ => Err("Each item is a block of its own, such as {backend: ollama, model: qwen3}.".into()),
    };
    let blocks = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    (1..).zip(blocks).filter(|(_, block)| !blank(block)).map(block).collect()
}

pub fn planner(value: &Value) -> Result<Planner, String> {
    choice(value, &[("auto", Planner::Auto), ("tools", Planner::Tools), ("schema", Planner::Schema)])
}

pub fn embeddings(value: &Value) -> Result<Embeddings, String> {
    let name = if value.is_boolean() { value.to_string() } else { text(value)? };
    Ok(match (name.to_lowercase().as_str(), name.strip_prefix("server:")) {
        ("auto" | "on" | "true" | "yes", _) => Embeddings::Auto,
        ("off" | "none" | "false" | "no", _) => Embeddings::Off,
        (_, Some(model)) => Embeddings::Server(model.trim().into()),
        _ if name.contains(['/', '\\']) => Embeddings::Local(name),
        (word, _) => match near_miss(word, ["auto", "off"], 1) {
            None => Embeddings::Server(name),
            meant => return Err(format!("It must be auto, off or a model.{}", hint(meant))),
        },
    })
}

/// Case and separators are free, so `LM Studio` and `llama.cpp` are understood.
pub fn choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    let word = text(value)?.to_lowercase().replace([' ', '.', '-', '_'], "");
    choices.iter().find(|(name, _)| *name == word).map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("It must be one of {}.{}", names.join(", "), hint(near_miss(&word, names.iter().copied(), 2)))
    })
}

pub fn hint(name: Option<&str>) -> String {
    name.map(|name| format!(" Did you mean \"{name}\"?")).unwrap_or_default()
}

pub fn address(value: &Value) -> Result<String, String> {
    let address = text(value)?;
    match Url::parse(&address) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(address),
        _ => Err("It must be an http:// or https:// address, such as http://localhost:1234/v1.".into()),
    }
}

pub fn host(value: &Value) -> Result<IpAddr, String> {
    match text(value)?.to_lowercase().trim_matches(['[', ']']) {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        host => host.parse().map_err(|_| "It must be localhost or an IP address, without a port.".into()),
    }
}

/// A list, or one item alone.
pub fn list(value: &Value) -> Result<Vec<String>, String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let item = |item| text(item).map_err(|_| "It must be a list of plain values, such as [one, two].".into());
    items.iter().filter(|item| !blank(item)).map(item).collect()
}

/// A list whose items cannot hold a comma, so that commas may also divide them.
pub fn words(value: &Value) -> Result<Vec<String>, String> {
    Ok(list(value)?.join(",").split(',').map(str::trim).filter(|word| !word.is_empty()).map(Into::into).collect())
}

pub fn variable_names(value: &Value) -> Result<Vec<String>, String> {
    let is_name = |name: &String| {
        let random = name.len() >= 24 && name.contains(char::is_lowercase) && name.contains(char::is_numeric);
        !random && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let names = Some(words(value)?).filter(|names| names.iter().all(is_name));
    names.ok_or_else(|| "It takes names of variables, such as MY_API_KEY. Put the key itself in .env.".into())
}

pub fn mapping(value: &Value) -> Result<Map<String, Value>, String> {
    match value {
        Value::Object(fields) => Ok(fields.clone()),
        _ if blank(value) => Ok(Map::new()),
        _ => Err("It must hold indented \"name: value\" lines.".into()),
    }
}

pub fn headers(value: &Value) -> Result<BTreeMap<String, String>, String> {
    let header = |(name, value): (String, Value)| {
        let named = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        match text(&value) {
            Ok(value) if named && !value.contains(char::is_control) => Ok((name, value)),
            _ => Err("Each header needs a name without spaces and one line of text.".into()),
        }
    };
    mapping(value)?.into_iter().map(header).collect()
}
