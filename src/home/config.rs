//! The settings in force: every layer in order, read again when a file changes.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use chrono_tz::Tz;
use parking_lot::Mutex;
use serde_json::Value;

use crate::home::files::{self, Stamp};
use crate::home::layer::{self, Fault};
use crate::home::secrets::{self, DOTENV, Variable};
use crate::home::settings::Llm;
use crate::home::{Home, Pushed, Settings, hub, plugins, signins};
use crate::protocol::{Env, Problem};

pub(super) const DEFAULT: &str = "config/default.yaml";
pub(super) const LOCAL: &str = "config/local.yaml";
const MOST_PROBLEMS: usize = 20;
/// Finding a fault's line means parsing the file again, so a large file has fewer of its faults shown.
const REPARSED_BYTES: usize = 500_000;

/// Not `Debug`, because it holds secrets.
#[derive(Clone, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// `runtime.timezone`, else `TZ`, else the system's zone, else UTC.
    pub zone: Tz,
    pub problems: Vec<Problem>,
    pub(super) env: Arc<Env>,
    pub(super) dotenv: Vec<Variable>,
    pub(super) token: Option<String>,
    /// The values of the plugins' secret variables.
    pub(super) lent: Vec<String>,
}

pub struct ConfigStore {
    home: Home,
    env: Arc<Env>,
    flags: Value,
    keep: bool,
    /// The settings of its hub, if it has one.
    hub: Option<Box<Self>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    loaded: Option<([Stamp; 6], Arc<Config>)>,
    /// What that was laid over.
    hub: Option<Arc<Config>>,
    /// The last good text of each settings file, which outlasts a disk too full for its copy.
    good: [Option<String>; 2],
}

impl ConfigStore {
    /// `flags` has the shape of a settings file. Only with `keep` is anything written: the last good copies.
    pub fn new(home: Home, env: Env, flags: Value, keep: bool) -> Self {
        let env = Arc::new(env);
        let store = |home, flags, keep, hub| Self { home, env: env.clone(), flags, keep, hub, state: Mutex::default() };
        let hub = home.hub().map(|(hub, _)| Box::new(store(hub, Value::Null, false, None)));
        store(home, flags, keep, hub)
    }

    /// The same `Arc` until the settings, their problems or a secret change.
    pub fn current(&self) -> Arc<Config> {
        let mut state = self.state.lock();
        let root = self.home.root();
        let sources = [
            root.join(DEFAULT),
            root.join(LOCAL),
            root.join(DOTENV),
            self.home.token_file(),
            root.join(plugins::FILE),
            self.home.pushed_file(),
        ];
        let stamps = sources.map(|path| Stamp::of(&path));
        let hub = self.hub.as_ref().map(|hub| hub.current());
        let same_hub = hub.as_ref().map(Arc::as_ptr) == state.hub.as_ref().map(Arc::as_ptr);
        let previous = match &state.loaded {
            Some((seen, config)) if *seen == stamps && same_hub => return config.clone(),
            loaded => loaded.as_ref().map(|(_, config)| config.clone()),
        };
        let loaded = self.load(&mut state.good, previous.as_deref(), hub.as_deref());
        state.hub = hub;
        let config = previous.filter(|previous| **previous == loaded).unwrap_or_else(|| Arc::new(loaded));
        state.loaded = Some((stamps, config.clone()));
        config
    }

    fn load(&self, good: &mut [Option<String>; 2], previous: Option<&Config>, hub: Option<&Config>) -> Config {
        let Some((store, config)) = self.hub.as_ref().zip(hub) else {
            return self.load_alone(good, previous);
        };
        let below = hub::inherited(&store.home, config);
        let own = self.load_over(below.clone(), None, good, previous, hub);
        if !hub::is_elsewhere(&own.settings.llm, &below.llm) {
            return own;
        }
        let backend = below.llm.backend;
        self.load_over(Settings { llm: Llm { backend, ..Llm::default() }, ..below }, None, good, previous, hub)
    }

    /// Without a hub on this machine; perhaps with what one elsewhere has pushed.
    fn load_alone(&self, good: &mut [Option<String>; 2], previous: Option<&Config>) -> Config {
        let mut load = |pushed| self.load_over(Settings::default(), pushed, good, previous, None);
        let Some(pushed) = Pushed::read(&self.home) else { return load(None) };
        let mut config = load(Some(&pushed));
        if hub::is_elsewhere(&config.settings.llm, &pushed.under(&Llm::default())) {
            config = load(None);
        }
        config.dotenv.extend(pushed.variables(&config.dotenv));
        config
    }

    fn load_over(
        &self,
        mut settings: Settings,
        pushed: Option<&Pushed>,
        good: &mut [Option<String>; 2],
        previous: Option<&Config>,
        hub: Option<&Config>,
    ) -> Config {
        let mut problems = Vec::new();
        for (file, good) in [DEFAULT, LOCAL].into_iter().zip(good) {
            problems.extend(self.lay_file(&mut settings, file, good));
            if let Some(pushed) = pushed.filter(|_| file == DEFAULT) {
                settings.llm = pushed.under(&settings.llm);
            }
        }
        let (dotenv, bad_lines) = match files::read_bytes(&self.home.root().join(DOTENV)) {
            Ok(bytes) => secrets::parse_dotenv(&bytes.unwrap_or_default()),
            Err(cause) => {
                (previous.map(|old| old.dotenv.clone()).unwrap_or_default(), vec![Problem::new(DOTENV, None, cause)])
            }
        };
        problems.extend(bad_lines.into_iter().take(MOST_PROBLEMS));

        let env = hub.map_or_else(|| self.env.clone(), |hub| hub::variables(hub, &dotenv));
        let filed = dotenv.iter().map(|variable| (&variable.name, &variable.value, Some(variable.line)));
        let mut variables: Vec<_> = filed.chain(env.iter().map(|(name, value)| (name, value, None))).collect();
        variables.retain(|(_, value, _)| !value.is_empty());
        variables.sort_by_key(|(name, _, line)| (line.is_none(), *name != "LLM_BACKEND"));
        for (name, value, line) in variables {
            for fault in layer::apply_variable(&mut settings, name, value) {
                let place = if line.is_some() { DOTENV } else { "environment" };
                problems.push(Problem::new(place, line, format!("{name}: {}", skip(&mut settings, fault))));
            }
        }
        for fault in layer::apply(&mut settings, &self.flags) {
            problems.push(Problem::new("command line", None, skip(&mut settings, fault)));
        }

        let token = self.home.stored_token();
        let mut config = Config { settings, zone: Tz::UTC, problems, env, dotenv, token, lent: Vec::new() };
        plugins::bring(&self.home, &mut config);
        config.zone = zone(&config);
        signins::confine_dashboard(&mut config);
        if !config.problems.is_empty() {
            let redactor = config.redactor(&[]);
            config.problems.iter_mut().for_each(|problem| redactor.scrub(&mut problem.message));
        }
        config
    }

    /// Lays a file over `settings`: its present text if that is sound, else its last good text.
    fn lay_file(&self, settings: &mut Settings, file: &str, good: &mut Option<String>) -> Vec<Problem> {
        let copy = self.copy_of(file);
        let mut attempt = match files::read_text(&self.home.root().join(file)) {
            Ok(Some(text)) => {
                let attempt = Attempt::of(settings, file, &text);
                if attempt.spoiled.is_empty() {
                    self.remember(file, &text);
                    (*settings, *good) = (attempt.settings, Some(text));
                    return attempt.problems;
                }
                attempt
            }
            // Deleting the override is how an owner drops it.
            Ok(None) if file == LOCAL => {
                *good = None;
                if self.keep {
                    fs::remove_file(copy).ok();
                }
                return Vec::new();
            }
            Ok(None) if good.is_none() && !copy.exists() => return Vec::new(),
            Ok(None) => Attempt::unreadable(settings, file, (None, "The file is missing. `init` makes one.".into())),
            Err(error) => Attempt::unreadable(settings, file, error),
        };

        let last_good = good.clone().or_else(|| files::read_text(&copy).ok()?);
        let fallback = last_good.map(|text| Attempt::of(settings, file, &text)).filter(|old| old.spoiled.is_empty());
        let meanwhile = if let Some(fallback) = fallback {
            *settings = fallback.settings;
            " The last good settings stay in force."
        } else if attempt.empty && file == LOCAL {
            ""
        } else {
            *settings = attempt.settings;
            restrict(settings, attempt.spoiled.iter().any(|key| key.starts_with("budget")))
        };
        if let Some(problem) = attempt.problems.first_mut() {
            problem.message.push_str(meanwhile);
        }
        attempt.problems
    }

    fn copy_of(&self, file: &str) -> PathBuf {
        self.home.data().join(file.replace("config/", "last-good-"))
    }

    fn remember(&self, file: &str, text: &str) {
        let copy = self.copy_of(file);
        if self.keep
            && fs::read(&copy).ok().as_deref() != Some(text.as_bytes())
            && let Err(error) = self.home.private_data().and_then(|_| files::replace_private(&copy, text))
        {
            tracing::warn!("no last good copy of {file} was kept: {error:#}");
        }
    }
}

/// What one file's text would make of the settings below it.
struct Attempt {
    settings: Settings,
    /// Those that break the file come first.
    problems: Vec<Problem>,
    /// The settings and sections whose values are in doubt. A file with any is broken.
    spoiled: Vec<&'static str>,
    empty: bool,
}

impl Attempt {
    fn of(below: &Settings, file: &str, text: &str) -> Self {
        let tree = match layer::parse(text) {
            Ok(Value::Null) if file == DEFAULT || text.trim().is_empty() => {
                let cause = "The file is empty. Write settings in it, or delete it.";
                return Self { empty: true, ..Self::unreadable(below, file, (None, cause.into())) };
            }
            Ok(tree) => tree,
            Err(error) => return Self::unreadable(below, file, error),
        };
        let mut settings = below.clone();
        let mut faults = layer::apply(&mut settings, &tree);
        faults.sort_by_key(|fault| fault.spoils.is_none());
        let report = |fault: &Fault| Problem::new(file, layer::line_of(text, &fault.path), &fault.message);
        let shown = (REPARSED_BYTES / text.len()).clamp(1, MOST_PROBLEMS);
        let mut problems: Vec<_> = faults.iter().take(shown).map(report).collect();
        if faults.len() > shown {
            problems.push(Problem::new(file, None, "More keys are wrong. They are shown once these are mended."));
        }
        Self { settings, problems, spoiled: faults.iter().filter_map(|fault| fault.spoils).collect(), empty: false }
    }

    fn unreadable(below: &Settings, file: &str, (line, cause): (Option<usize>, String)) -> Self {
        let problems = vec![Problem::new(file, line, cause)];
        Self { settings: below.clone(), problems, spoiled: vec!["security", "budget"], empty: false }
    }
}

/// The message for a variable or flag that was skipped. One that was meant as a limit leaves the strictest in force.
fn skip(settings: &mut Settings, fault: Fault) -> String {
    let meanwhile = match fault.spoils.and_then(|key| key.split('.').next()) {
        Some("budget") => restrict(settings, true),
        Some("security" | "tools") => restrict(settings, false),
        _ => "",
    };
    fault.message + meanwhile
}

/// Stands in for limits that cannot be read, and says so.
fn restrict(settings: &mut Settings, budget_too: bool) -> &'static str {
    settings.security.permission_level = 1;
    if budget_too {
        settings.budget.tokens_per_day = 0;
        " Until this is mended, the permission level is 1 and no tokens are spent."
    } else {
        " Until this is mended, the permission level is 1."
    }
}

fn zone(config: &Config) -> Tz {
    config.settings.runtime.timezone.unwrap_or_else(|| system_zone(config.secret("TZ")))
}

/// The one that the variable `TZ` names, else the system's.
pub fn system_zone(variable: Option<&str>) -> Tz {
    let named = || variable?.trim_start_matches(':').rsplit("zoneinfo/").next()?.parse().ok();
    named().or_else(|| iana_time_zone::get_timezone().ok()?.parse().ok()).unwrap_or(Tz::UTC)
}
