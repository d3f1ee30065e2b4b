//! From a source to an installed plugin: shown first, then run exactly as shown, or not at all.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use regex::Regex;
use tempfile::TempDir;
use url::Url;
use walkdir::WalkDir;

use super::manifest::Manifest;
use super::{Rack, SKILLS};
use crate::home::plugins::{Installed, is_secret};
use crate::home::{Config, random_key};
use crate::protocol::Env;
use crate::protocol::effect::hash;
use crate::protocol::plugins::{Plan, Standing, Variable};
use crate::protocol::text::{near_miss, preview};
use crate::skills::{Shelf, copy_folder, obtain};

/// Beside the installed plugins. Always the same, so that the next review clears up after a crash.
const STAGE: &str = ".stage";

/// A copy of a plugin that nothing else can change, and of which nothing has run.
pub struct Staged {
    folder: TempDir,
    manifest: Manifest,
    text: String,
    pub plan: Plan,
}

/// Over every file's path and content, since a step may run any of them.
fn fingerprint(folder: &Path) -> anyhow::Result<String> {
    let mut listing = String::new();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.is_file() {
            listing += &format!("{:?} {}\n", path.strip_prefix(folder)?, blake3::hash(&fs::read(&path)?));
        }
    }
    Ok(hash(listing))
}

/// A viewer sees the source, and so must not see a token in it.
fn without_credentials(source: &str) -> String {
    let (prefix, address) = source.strip_prefix("git+").map_or(("", source), |address| ("git+", address));
    match Url::parse(address) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            _ = (url.set_username(""), url.set_password(None));
            format!("{prefix}{url}")
        }
        _ => source.into(),
    }
}

/// `values` with what is `given`, then with defaults, and checked against what is declared.
pub(super) fn fill(
    declared: &BTreeMap<String, Variable>,
    mut values: Env,
    given: Vec<(String, String)>,
    config: &Config,
) -> anyhow::Result<Env> {
    for (name, value) in given {
        if !declared.contains_key(&name) {
            let near = near_miss(&name, declared.keys().map(String::as_str), 2);
            let hint = near.map(|near| format!(". Did you mean {near}?")).unwrap_or_default();
            bail!("the plugin has no variable {}{hint}", preview(&name, 60));
        }
        let value = match value.strip_prefix(".env:") {
            Some(secret) => config.secret(secret).with_context(|| format!("{secret} is not set in .env"))?.into(),
            None => value,
        };
        values.insert(name, value);
    }
    values.retain(|_, value| !value.is_empty());
    for (name, variable) in declared {
        let value = match values.remove(name).or(variable.default.clone()) {
            Some(value) => value,
            None if variable.generate => random_key()?,
            None if variable.optional => continue,
            None => bail!("it needs a value for {name}. Give one as {name}=VALUE, or {name}=.env:NAME for a secret"),
        };
        if let Some(pattern) = &variable.pattern {
            ensure!(Regex::new(pattern)?.is_match(&value), "the value of {name} does not match {pattern}");
        }
        values.insert(name.clone(), value);
    }
    Ok(values)
}

impl Rack<'_> {
    pub async fn stage(&self, source: &str) -> anyhow::Result<Staged> {
        let (home, config) = (self.home(), self.config());
        let scratch = tempfile::tempdir()?;
        let origin = obtain(source, scratch.path(), home, &config).await?;
        ensure!(origin.is_dir(), "a plugin is a git repository or a folder. Write git+URL if that is a repository");
        self.delete_folder(STAGE)?;
        fs::create_dir_all(home.plugin_folder(""))?;
        let folder = tempfile::Builder::new().prefix(STAGE).rand_bytes(0).tempdir_in(home.plugin_folder(""))?;
        let copy = folder.path();
        let links = copy_folder(&origin, copy)?;
        let (manifest, text) = Manifest::read(copy)?;
        let skills = Shelf::new(self.registry).survey(&copy.join(SKILLS), copy)?;
        let mut terms = manifest.terms();
        terms.extend(skills.iter().map(|(name, _)| ("skill".to_owned(), name.clone())));
        terms.extend((links > 0).then(|| ("left out".to_owned(), format!("its symbolic links: {links}"))));
        let mut lacks = self.lacks(&manifest, &skills)?;
        if self.home().plugins().is_ok_and(|all| all.contains_key(&manifest.name)) {
            lacks = vec![format!("it is here already; `mantisclaw plugin remove {}` makes room", manifest.name)];
        }
        let plan = Plan {
            name: manifest.name.clone(),
            version: preview(&manifest.version, 40),
            description: preview(&manifest.description, 300),
            source: source.into(),
            terms,
            variables: manifest.variables.clone(),
            lacks,
            code: fingerprint(copy)?,
        };
        Ok(Staged { folder, manifest, text, plan })
    }

    /// Returns what to tell the owner.
    pub async fn install(
        &self,
        staged: Staged,
        approved: &str,
        given: Vec<(String, String)>,
    ) -> anyhow::Result<String> {
        let (Staged { manifest, plan, .. }, name) = (&staged, &staged.plan.name);
        ensure!(
            approved.trim() == plan.code,
            "that approval is not for the files that {name} has now, so nothing was run. Review it again"
        );
        ensure!(plan.lacks.is_empty(), "{name} cannot be installed: {}", plan.lacks.join("; "));
        let secrets = manifest.variables.iter().filter(|(name, variable)| is_secret(name, variable));
        let plugin = Installed {
            source: without_credentials(&plan.source),
            state: Standing::Unfinished,
            manifest: staged.text.clone(),
            mcp_servers: manifest.mcp_servers.clone(),
            values: fill(&manifest.variables, Env::new(), given, &self.config())?,
            secrets: secrets.map(|(name, _)| name.clone()).collect(),
            skills: Vec::new(),
            checkup: None,
        };
        // Steps run at the final place, since what they build may hold its path. After a crash, this entry says so.
        self.save(name, Some(&plugin))?;
        let shell = self.shell(name, &plugin);
        let set_up = async {
            self.delete_folder(name)?;
            fs::rename(staged.folder.path(), &shell.folder)?;
            shell.all("install step", &manifest.install).await.map_err(anyhow::Error::msg)?;
            self.switch_on(name)
        };
        if let Err(cause) = set_up.await {
            let left = self.tear_down(name, true).await.unwrap_or_else(|error| vec![format!("{error:#}")]);
            let left: String = left.iter().map(|failure| format!(" While clearing up, {failure}.")).collect();
            return Err(anyhow!("{name} is not installed: {cause:#}.{left}"));
        }
        let failed = self.check(name).await?.checkup.map(|checkup| checkup.failed).unwrap_or_default();
        let unwell: String = failed.iter().map(|failure| format!(" But {failure}.")).collect();
        Ok(format!("{name} is installed and enabled.{unwell}"))
    }
}
