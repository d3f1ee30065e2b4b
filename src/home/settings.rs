//! The settings and their defaults.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::{Map, Value};

pub use crate::home::vendors::Backend;
use crate::protocol::models::Price;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub runtime: Runtime,
    pub reflection: Reflection,
    pub llm: Llm,
    pub budget: Budget,
    pub security: Security,
    pub memory: Memory,
    pub tools: Tools,
    pub dashboard: Dashboard,
    pub channels: super::channels::Channels,
    pub voice: super::voice::Voice,
    /// By name, in lower case.
    pub mcp_servers: BTreeMap<String, super::mcp::Server>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Runtime {
    pub heartbeat_interval: Duration,
    pub idle_skip_after: usize,
    pub max_retries: usize,
    pub max_rounds: usize,
    pub session_timeout: Duration,
    pub timezone: Option<Tz>,
    pub settle: Duration,
    pub identity_settle: Duration,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            heartbeat_interval: Duration::from_secs(60),
            idle_skip_after: 3,
            max_retries: 3,
            max_rounds: 20,
            session_timeout: Duration::from_secs(3600),
            timezone: None,
            settle: Duration::from_millis(300),
            identity_settle: Duration::from_secs(5),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reflection {
    pub max_retries: usize,
    pub cooldown_ticks: u32,
}

impl Default for Reflection {
    fn default() -> Self {
        Self { max_retries: 2, cooldown_ticks: 3 }
    }
}

/// In tokens, but for the costs, which are in the currency of `llm.price`.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// Zero only while the owner's figure cannot be read; nothing may be spent then.
    pub tokens_per_day: u64,
    pub tokens_per_run: u64,
    pub cost_per_day: Option<f64>,
    pub cost_per_run: Option<f64>,
    /// What background work leaves of the day. None is a tenth.
    pub chat_reserve: Option<u64>,
    pub planner: usize,
    pub analyze: usize,
    pub summarize: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            tokens_per_day: 2_000_000,
            tokens_per_run: 200_000,
            cost_per_day: None,
            cost_per_run: None,
            chat_reserve: None,
            planner: 2000,
            analyze: 300,
            summarize: 200,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Security {
    /// Tools above it need approval: 1 reads, 2 writes, 3 reaches outside.
    pub permission_level: u8,
}

impl Default for Security {
    fn default() -> Self {
        Self { permission_level: 2 }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub embeddings: Embeddings,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Embeddings {
    #[default]
    Auto,
    Off,
    /// A Hugging Face name or a folder, run in a child process.
    Local(String),
    /// A model of the `llm` server.
    Server(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tools {
    pub filesystem: Filesystem,
    pub search: Search,
    pub images: Images,
    pub registries: Registries,
}

/// Where `skill search` looks. One that is None is left out.
#[derive(Clone, Debug, PartialEq)]
pub struct Registries {
    pub clawhub_url: Option<String>,
    pub skills_sh_url: Option<String>,
    /// Where the repositories are that skills.sh lists.
    pub github_url: String,
}

impl Default for Registries {
    fn default() -> Self {
        Self {
            clawhub_url: Some("https://clawhub.ai".into()),
            skills_sh_url: Some("https://skills.sh".into()),
            github_url: "https://github.com".into(),
        }
    }
}

impl Tools {
    /// The variables that hold the tools' keys.
    pub fn key_names(&self) -> Vec<&str> {
        [BRAVE_KEY, SERPER_KEY].into_iter().chain(self.images.api_key.as_deref()).collect()
    }
}

pub const BRAVE_KEY: &str = "BRAVE_API_KEY";
pub const SERPER_KEY: &str = "SERPER_API_KEY";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Provider {
    Searxng,
    Brave,
    Serper,
    Duckduckgo,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub order: Vec<Provider>,
    pub searxng_url: Option<String>,
    pub brave_url: String,
    pub serper_url: String,
    pub duckduckgo_url: String,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            order: vec![Provider::Searxng, Provider::Brave, Provider::Serper, Provider::Duckduckgo],
            searxng_url: None,
            brave_url: "https://api.search.brave.com/res/v1".into(),
            serper_url: "https://google.serper.dev".into(),
            duckduckgo_url: "https://html.duckduckgo.com".into(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Images {
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub size: Option<String>,
    /// The name of a variable, never the key.
    pub api_key: Option<String>,
}

/// Paths as written; `Home::expand` makes them absolute.
#[derive(Clone, Debug, PartialEq)]
pub struct Filesystem {
    pub allowed_paths: Vec<String>,
    pub read_only_paths: Vec<String>,
}

impl Default for Filesystem {
    fn default() -> Self {
        Self { allowed_paths: vec!["./WORKSPACE".into()], read_only_paths: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dashboard {
    pub host: IpAddr,
    pub port: u16,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub tls: Tls,
}

/// PEM files. With neither, the dashboard speaks plain HTTP.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub cert: Option<String>,
    pub key: Option<String>,
}

impl Default for Dashboard {
    fn default() -> Self {
        Self {
            host: Ipv4Addr::LOCALHOST.into(),
            port: 8080,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            tls: Tls::default(),
        }
    }
}

/// Deserialises by the same rules as the `llm` section of a settings file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Llm {
    /// What agendas and `model use` may call this block.
    pub name: Option<String>,
    pub backend: Backend,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// Names of variables, never the keys.
    pub api_keys: Vec<String>,
    pub planner: Planner,
    pub max_tokens: usize,
    pub temperature: Option<f64>,
    /// How long the model may stay silent.
    pub timeout: Duration,
    pub context_window: Option<usize>,
    pub parallel: Option<usize>,
    pub extra_headers: BTreeMap<String, String>,
    pub extra_body: Map<String, Value>,
    /// Bedrock's.
    pub region: Option<String>,
    pub price: Option<Price>,
    /// Each starts from the defaults, so that no key or address carries over.
    pub fallback: Vec<Llm>,
}

impl Default for Llm {
    fn default() -> Self {
        Self {
            name: None,
            backend: Backend::Auto,
            model: None,
            base_url: None,
            api_keys: Vec::new(),
            planner: Planner::Auto,
            max_tokens: 4096,
            temperature: None,
            timeout: Duration::from_secs(600),
            context_window: None,
            parallel: None,
            extra_headers: BTreeMap::new(),
            extra_body: Map::new(),
            region: None,
            price: None,
            fallback: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Planner {
    Auto,
    Tools,
    Schema,
}
