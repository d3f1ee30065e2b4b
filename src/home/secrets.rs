//! `.env`, the owner's token, and which values must never be shown.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use strum::VariantArray;
use url::Url;

use crate::home::files::{self, Access};
use crate::home::settings::{Backend, Llm};
use crate::home::{Config, Home, keys, layer};
use crate::protocol::{Problem, Redactor, text};

pub const DOTENV: &str = ".env";
pub const TOKEN_VARIABLE: &str = "MANTISCLAW_API_KEY";

/// Hiding anything shorter would mangle ordinary text.
pub(super) const SHORTEST_SECRET: usize = 6;
/// The same, for a value that nothing but its place in `.env` marks as a secret.
const SHORTEST_VALUE: usize = 8;
/// Room for a PEM key in quotes.
const MOST_LINES: usize = 200;

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub line: usize,
}

/// Reads entry by entry, so that one bad line costs only itself.
pub fn parse_dotenv(bytes: &[u8]) -> (Vec<Variable>, Vec<Problem>) {
    let text = text::decode(bytes).0.replace("\r\n", "\n");
    let lines: Vec<_> = text.split(['\n', '\r']).collect();
    let (mut variables, mut problems, mut next) = (Vec::new(), Vec::new(), 0);
    while let Some(first) = lines.get(next).map(|line| line.trim()) {
        let (rest, line) = (&lines[next..], next + 1);
        next += 1;
        if first.is_empty() || first.starts_with('#') {
            continue;
        }
        if let Some(((name, value), length)) = entry(first).map(|pair| (pair, 1)).or_else(|| long_entry(rest)) {
            variables.push(Variable { name, value, line });
            next += length - 1;
        } else {
            let advice = "Write NAME=value in UTF-8, with 'single quotes' around spaces, quotes and backslashes.";
            problems.push(Problem::new(DOTENV, line, format!("This line cannot be read. {advice}")));
        }
    }
    (variables, problems)
}

/// An entry whose quotes close on a later line, and how many lines it takes.
fn long_entry(lines: &[&str]) -> Option<((String, String), usize)> {
    let quote = lines[0].split_once('=')?.1.trim_start().chars().next().filter(|c| "'\"".contains(*c))?;
    let length = 2 + lines[1..].iter().take(MOST_LINES).position(|line| line.contains(quote))?;
    Some((entry(lines[..length].join("\n").trim())?, length))
}

fn entry(text: &str) -> Option<(String, String)> {
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return None;
    }
    // dotenvy would fill `$NAME` from the process environment, and so cut a password short. NUL stands in for `$`.
    let mut escaped = false;
    let mask = |c| {
        let masked = if c == '$' && !escaped { '\0' } else { c };
        escaped = c == '\\' && !escaped;
        masked
    };
    let masked: String = text.chars().map(mask).collect();
    let (name, value) = dotenvy::from_read_iter(masked.as_bytes()).next()?.ok()?;
    Some((name, value.replace('\0', "$")))
}

pub fn random_key() -> anyhow::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("the system gave no random numbers: {error}"))?;
    Ok(hex::encode(bytes))
}

impl Home {
    /// The owner's token: `MANTISCLAW_API_KEY`, else one that is generated once into `data/`.
    pub fn token(&self, config: &Config) -> anyhow::Result<String> {
        if let Some(token) = config.secret(TOKEN_VARIABLE).map(str::trim).filter(|token| !token.is_empty()) {
            return Ok(token.to_owned());
        }
        self.private_data()?;
        let path = self.token_file();
        files::create(&path, &random_key()?, Access::Private)?;
        self.stored_token().with_context(|| format!("{} holds no token. Delete it to get a new one.", path.display()))
    }

    /// Sets a variable of `.env`, which is made private if it is new. The value must need no quotes.
    pub fn set_secret(&self, name: &str, value: &str) -> anyhow::Result<()> {
        let path = self.root().join(DOTENV);
        files::create(&path, "", Access::Private)?;
        let set = |text: &str| {
            let sets_it = |line: &&str| entry(line.trim()).is_some_and(|(other, _)| other == name);
            let others: String = text.split_inclusive('\n').filter(|line| !sets_it(line)).collect();
            let gap = if others.is_empty() || others.ends_with('\n') { "" } else { "\n" };
            Ok(format!("{others}{gap}{name}={value}\n"))
        };
        files::swap(&path, set).map(drop)
    }

    pub(super) fn token_file(&self) -> PathBuf {
        self.data().join("token")
    }

    pub(super) fn stored_token(&self) -> Option<String> {
        Some(files::read_text(&self.token_file()).ok()??.trim().to_owned()).filter(|token| !token.is_empty())
    }
}

impl Config {
    /// A variable from the environment, else from `.env`. An empty one counts as not set.
    pub fn secret(&self, name: &str) -> Option<&str> {
        let filed = self.dotenv.iter().rfind(|variable| variable.name == name).map(|variable| &variable.value);
        self.env.get(name).into_iter().chain(filed).map(String::as_str).find(|value| !value.is_empty())
    }

    /// The keys of a block, in order.
    pub fn keys(&self, llm: &Llm) -> Vec<String> {
        llm.key_variables().into_iter().filter_map(|name| self.secret(name)).map(Into::into).collect()
    }

    /// Hides every secret that the settings know of, and the values of the variables in `also`.
    pub fn redactor(&self, also: &[&str]) -> Redactor {
        let llm = &self.settings.llm;
        // Any of them can come into use by an agenda's `llm`.
        let usual = Backend::VARIANTS.iter().flat_map(|backend| backend.key_variables());
        let named: Vec<_> = llm
            .chain()
            .flat_map(|block| block.key_variables())
            .chain(usual.copied())
            .chain(also.iter().copied())
            .chain([self.settings.channels.app_token()])
            .collect();
        let mut secrets: Vec<&str> = self.token.iter().chain(&self.lent).map(String::as_str).collect();
        secrets.extend(named.iter().chain(&[TOKEN_VARIABLE]).filter_map(|name| self.secret(name)));

        for Variable { name, value, .. } in &self.dotenv {
            let setting = ["TZ", "AWS_REGION", "AWS_DEFAULT_REGION"].contains(&name.as_str())
                || layer::key_of(name).is_some_and(|key| keys::setter(&key).is_some());
            if !setting && (value.len() >= SHORTEST_VALUE || sounds_secret(name)) {
                secrets.push(value);
            }
        }
        for (name, value) in llm.chain().flat_map(|block| &block.extra_headers) {
            // What follows a scheme such as `Bearer` is the secret.
            let last = value.rsplit(' ').next().unwrap_or(value);
            let random = last.len() >= 16 && last.contains(char::is_numeric) && !last.contains("://");
            if random || sounds_secret(name) {
                secrets.extend([value, last]);
            }
        }
        let in_url: Vec<_> =
            llm.chain().filter_map(|block| Url::parse(block.base_url.as_deref()?).ok()).flat_map(url_secrets).collect();
        secrets.extend(self.settings.mcp_servers.values().flat_map(|server| server.secrets(self, sounds_secret)));
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        Redactor::new(secrets.into_iter().chain(in_url.iter().map(String::as_str)))
    }
}

fn url_secrets(url: Url) -> Vec<String> {
    let keys = url.query_pairs().filter(|(name, _)| sounds_secret(name)).map(|(_, value)| value.into_owned());
    let mut secrets: Vec<_> = keys.chain(url.password().map(Into::into)).collect();
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    // A password too short to hide everywhere is still hidden where it stands in the address.
    secrets.extend(url.password().filter(|word| word.len() < SHORTEST_SECRET).map(|word| format!(":{word}@")));
    secrets
}

pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "token", "secret", "pass", "auth", "credential", "cookie"].iter().any(|word| name.contains(word))
}
