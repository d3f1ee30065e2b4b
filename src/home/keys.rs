//! Every setting's name and the rule for its value. Files, variables and flags all go through this one table.

use serde_json::Value;

use crate::home::settings::Settings;
use crate::home::values::{self, at_least, duration, number, optional};

/// Stores a value, or says what is wrong with it and changes nothing.
pub type Setter = fn(&mut Settings, &Value) -> Result<(), String>;

macro_rules! key {
    ($first:ident $(. $rest:ident)+, $read:expr) => {
        (concat!(stringify!($first) $(, ".", stringify!($rest))+), |settings, value| {
            let read: fn(&Value) -> Result<_, String> = $read;
            read(value).map(|value| settings.$first $(.$rest)+ = value)
        })
    };
}

/// More than any budget, and far from overflowing a sum.
const MOST_TOKENS: u64 = 1_000_000_000_000_000;
const MOST_PER_CALL: u64 = 100_000_000;

pub const KEYS: &[(&str, Setter)] = &[
    key!(runtime.heartbeat_interval, |v| at_least(v, 10)),
    key!(runtime.idle_skip_after, |v| number(v, 1..=1000)),
    key!(runtime.max_retries, |v| number(v, 0..=1000)),
    key!(runtime.max_rounds, |v| number(v, 1..=10_000)),
    key!(runtime.session_timeout, |v| at_least(v, 10)),
    key!(runtime.timezone, |v| optional(v, values::zone)),
    key!(runtime.settle, duration),
    key!(runtime.identity_settle, duration),
    key!(reflection.max_retries, |v| number(v, 0..=1000)),
    key!(reflection.cooldown_ticks, |v| number(v, 0..=1_000_000)),
    key!(llm.name, |v| optional(v, values::text)),
    key!(llm.backend, |v| values::backend(&values::text(v)?)),
    key!(llm.model, |v| optional(v, values::text)),
    key!(llm.base_url, |v| optional(v, values::address)),
    key!(llm.api_keys, values::variable_names),
    key!(llm.planner, values::planner),
    key!(llm.max_tokens, |v| number(v, 1..=MOST_PER_CALL)),
    key!(llm.temperature, |v| optional(v, values::temperature)),
    key!(llm.timeout, |v| at_least(v, 10)),
    key!(llm.context_window, |v| optional(v, |v| number(v, 256..=MOST_PER_CALL))),
    key!(llm.parallel, |v| optional(v, |v| number(v, 1..=32))),
    key!(llm.extra_headers, values::headers),
    key!(llm.extra_body, values::mapping),
    key!(llm.region, |v| optional(v, values::text)),
    key!(llm.price, |v| optional(v, values::price)),
    key!(llm.fallback, values::fallback),
    key!(budget.tokens_per_day, |v| number(v, 1..=MOST_TOKENS)),
    key!(budget.tokens_per_run, |v| number(v, 1..=MOST_TOKENS)),
    key!(budget.cost_per_day, |v| optional(v, values::money)),
    key!(budget.cost_per_run, |v| optional(v, values::money)),
    key!(budget.chat_reserve, |v| optional(v, |v| number(v, 0..=MOST_TOKENS))),
    key!(budget.planner, |v| number(v, 1..=MOST_PER_CALL)),
    key!(budget.analyze, |v| number(v, 1..=MOST_PER_CALL)),
    key!(budget.summarize, |v| number(v, 1..=MOST_PER_CALL)),
    key!(security.permission_level, |v| number(v, 1..=3)),
    key!(tools.filesystem.allowed_paths, values::list),
    key!(tools.filesystem.read_only_paths, values::list),
    key!(tools.search.order, |v| {
        let unknown = |_| "must list some of searxng, brave, serper and duckduckgo".to_owned();
        values::words(v)?.iter().map(|name| name.parse().map_err(unknown)).collect()
    }),
    key!(tools.search.searxng_url, |v| optional(v, values::address)),
    key!(tools.search.brave_url, values::address),
    key!(tools.search.serper_url, values::address),
    key!(tools.search.duckduckgo_url, values::address),
    key!(tools.images.base_url, |v| optional(v, values::address)),
    key!(tools.images.model, |v| optional(v, values::text)),
    key!(tools.images.size, |v| optional(v, values::text)),
    key!(tools.images.api_key, |v| values::variable_names(v).map(|names| names.into_iter().next())),
    key!(tools.registries.clawhub_url, |v| optional(v, values::address)),
    key!(tools.registries.skills_sh_url, |v| optional(v, values::address)),
    key!(tools.registries.github_url, values::text),
    ("mcp_servers", |settings, value| super::mcp::servers(value).map(|servers| settings.mcp_servers = servers)),
    key!(dashboard.host, values::host),
    key!(dashboard.port, |v| number(v, 0..=65_535)),
    key!(dashboard.allowed_hosts, values::words),
    key!(dashboard.allowed_origins, values::words),
    key!(dashboard.tls.cert, |v| optional(v, values::text)),
    key!(dashboard.tls.key, |v| optional(v, values::text)),
    key!(channels.telegram.account, |v| optional(v, values::text)),
    key!(channels.telegram.base_url, |v| optional(v, values::address)),
    key!(channels.discord.account, |v| optional(v, values::text)),
    key!(channels.discord.base_url, |v| optional(v, values::address)),
    key!(channels.slack.account, |v| optional(v, values::text)),
    key!(channels.slack.base_url, |v| optional(v, values::address)),
    key!(channels.slack.app_token, |v| values::variable_names(v).map(|names| names.into_iter().next())),
    key!(memory.embeddings, values::embeddings),
    key!(voice.language, super::voice::language),
    key!(voice.stt.model, |v| optional(v, values::text)),
    key!(voice.stt.base_url, |v| optional(v, values::address)),
    key!(voice.stt.api_key, |v| values::variable_names(v).map(|names| names.into_iter().next())),
    key!(voice.tts.backend, super::voice::speaker),
    key!(voice.tts.female, |v| optional(v, values::text)),
    key!(voice.tts.male, |v| optional(v, values::text)),
    key!(voice.tts.model, |v| optional(v, values::text)),
    key!(voice.tts.base_url, |v| optional(v, values::address)),
    key!(voice.tts.api_key, |v| values::variable_names(v).map(|names| names.into_iter().next())),
];

pub fn setter(key: &str) -> Option<Setter> {
    KEYS.iter().find(|(name, _)| *name == key).map(|(_, set)| *set)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    KEYS.iter().map(|(name, _)| *name)
}

/// Each section's name, once for every key in it.
pub fn sections() -> impl Iterator<Item = &'static str> {
    names().flat_map(|name| name.match_indices('.').map(|(at, _)| &name[..at]))
}

/// The last part of a dotted name.
pub fn leaf(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}
