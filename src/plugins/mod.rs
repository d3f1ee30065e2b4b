//! Plugins: repositories that bring skills and MCP servers, with the steps that set them up.

mod add;
mod manifest;
mod steps;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::sync::{Mutex, OwnedMutexGuard};

use self::manifest::Manifest;
use self::steps::Shell;
use crate::home::plugins::{FILE, Installed, Plugins};
use crate::home::{Config, Home};
use crate::protocol::plugins::{Checkup, PluginView, Standing};
use crate::protocol::text::preview;
use crate::registry::Registry;
use crate::skills::Shelf;

/// The folder of a plugin that holds its skills.
const SKILLS: &str = "skills";

#[derive(Default)]
struct Turn(Arc<Mutex<()>>);

/// The sole right to change one agent's plugins.
pub struct Rack<'a> {
    registry: &'a Registry,
    _turn: OwnedMutexGuard<()>,
}

fn installed(home: &Home) -> anyhow::Result<Plugins> {
    home.plugins().map_err(anyhow::Error::msg)
}

fn manifest_of(plugin: &Installed) -> anyhow::Result<Manifest> {
    Manifest::parse(&plugin.manifest).map_err(|(_, cause)| anyhow!("a manifest in {FILE} is damaged: {cause}"))
}

fn view(plugin: Installed) -> anyhow::Result<PluginView> {
    let manifest = manifest_of(&plugin)?;
    Ok(PluginView {
        mcp_servers: manifest.server_names(),
        name: manifest.name,
        version: preview(&manifest.version, 40),
        description: preview(&manifest.description, 300),
        source: plugin.source,
        state: plugin.state,
        skills: plugin.skills,
        checkup: plugin.checkup,
    })
}

pub fn list(home: &Home) -> anyhow::Result<Vec<PluginView>> {
    installed(home)?.into_values().map(view).collect()
}

impl<'a> Rack<'a> {
    /// Waits for an earlier change to end.
    pub async fn open(registry: &'a Registry) -> Self {
        Self { registry, _turn: registry.kept.get::<Turn>().0.clone().lock_owned().await }
    }

    fn home(&self) -> &Home {
        self.registry.live.home()
    }

    fn config(&self) -> Arc<Config> {
        self.registry.live.present().config.clone()
    }

    fn find(&self, name: &str) -> anyhow::Result<(Installed, Manifest)> {
        let plugin = installed(self.home())?.remove(name).with_context(|| format!("there is no plugin \"{name}\""))?;
        let manifest = manifest_of(&plugin)?;
        Ok((plugin, manifest))
    }

    /// Without a plugin, it takes the entry out.
    fn save(&self, name: &str, plugin: Option<&Installed>) -> anyhow::Result<()> {
        let mut all = installed(self.home())?;
        all.remove(name);
        all.extend(plugin.map(|plugin| (name.into(), plugin.clone())));
        self.home().save_plugins(&all)
    }

    /// For a plugin that is saved, so that the redactor knows its secrets.
    fn shell(&self, name: &str, plugin: &Installed) -> Shell {
        let present = self.registry.live.present();
        let env = present.config.plain_env().into_iter().chain(self.home().plugin_env(name, plugin)).collect();
        Shell { folder: self.home().plugin_folder(name), env, redactor: present.redactor.clone() }
    }

    /// What stands in the way of switching it on.
    fn lacks(&self, manifest: &Manifest, skills: &[(String, PathBuf)]) -> anyhow::Result<Vec<String>> {
        let (present, all, shelf) = (self.registry.live.present(), installed(self.home())?, Shelf::new(self.registry));
        let is_on = |name: &&String| all.get(*name).is_some_and(|plugin| plugin.state == Standing::Enabled);
        let is_here = |program: &&String| {
            which::which_in_global(program, Some(present.search_path())).is_ok_and(|mut found| found.next().is_some())
        };
        let is_taken = |name: &String| {
            present.config.settings.mcp_servers.contains_key(name) || self.registry.tools.names().contains(&&**name)
        };
        let (plugins, programs) = (manifest.requires.plugins.iter(), manifest.requires.programs.iter());
        let servers = manifest.server_names().into_iter().filter(is_taken);
        let mut lacks: Vec<_> =
            (plugins.filter(|it| !is_on(it)).map(|it| format!("it needs the plugin {it}, enabled")))
                .chain(programs.filter(|it| !is_here(it)).map(|it| format!("it needs the program {it}")))
                .chain(servers.map(|it| format!("there is an MCP server or a tool named {it} already")))
                .collect();
        for (name, _) in skills {
            lacks.extend(shelf.has(name)?.then(|| format!("there is a skill named {name} already")));
        }
        Ok(lacks)
    }

    /// Each skill is noted as it is placed, so that `switch_off` finds it after a failure.
    fn switch_on(&self, name: &str) -> anyhow::Result<()> {
        let ((mut plugin, manifest), shelf) = (self.find(name)?, Shelf::new(self.registry));
        let folder = self.home().plugin_folder(name);
        let skills = shelf.survey(&folder.join(SKILLS), &folder)?;
        let lacks = self.lacks(&manifest, &skills)?;
        ensure!(lacks.is_empty(), lacks.join("; "));
        for (skill, file) in skills {
            shelf.adopt(&skill, &file)?;
            plugin.skills.push(skill);
            self.save(name, Some(&plugin))?;
        }
        self.save(name, Some(&Installed { state: Standing::Enabled, ..plugin }))
    }

    /// Its skills are put aside and not deleted, since the owner may have edited them.
    fn switch_off(&self, name: &str) -> anyhow::Result<()> {
        let (mut plugin, shelf) = (self.find(name)?.0, Shelf::new(self.registry));
        for skill in std::mem::take(&mut plugin.skills) {
            if let Some(stored) = shelf.find(&skill).ok().filter(|stored| stored.name == skill) {
                shelf.remove(&stored)?;
            }
        }
        if plugin.state == Standing::Enabled {
            plugin.state = Standing::Disabled;
        }
        self.save(name, Some(&plugin))
    }

    fn check_unneeded(&self, name: &str, by: &[Standing]) -> anyhow::Result<()> {
        for (other, plugin) in installed(self.home())?.iter().filter(|(_, plugin)| by.contains(&plugin.state)) {
            let is_needed = manifest_of(plugin)?.requires.plugins.iter().any(|needed| needed == name);
            ensure!(!is_needed, "the plugin {other} needs {name}. Deal with {other} first");
        }
        Ok(())
    }

    pub fn enable(&self, name: &str) -> anyhow::Result<String> {
        match self.find(name)?.0.state {
            Standing::Enabled => {}
            Standing::Unfinished => bail!("{name} was never fully installed. Remove it, and add it again"),
            Standing::Disabled => {
                self.switch_off(name)?;
                let switched = self.switch_on(name).or_else(|cause| self.switch_off(name).and(Err(cause)));
                switched.with_context(|| format!("{name} cannot be enabled"))?;
            }
        }
        Ok(format!("{name} is enabled."))
    }

    pub fn disable(&self, name: &str) -> anyhow::Result<String> {
        self.check_unneeded(name, &[Standing::Enabled])?;
        self.switch_off(name)?;
        Ok(format!("{name} is disabled. `mantisclaw plugin enable {name}` brings it back."))
    }

    pub fn set(&self, name: &str, given: Vec<(String, String)>) -> anyhow::Result<String> {
        let (plugin, manifest) = self.find(name)?;
        let values = add::fill(&manifest.variables, plugin.values, given, &self.config())?;
        self.save(name, Some(&Installed { values, checkup: None, ..plugin }))?;
        Ok(format!("{name} has the new values. Its install steps were not run again."))
    }

    pub async fn check(&self, name: &str) -> anyhow::Result<PluginView> {
        let (mut plugin, manifest) = self.find(name)?;
        ensure!(plugin.state == Standing::Enabled, "{name} is {}, so nothing of it runs", plugin.state);
        if !manifest.health.is_empty() {
            let failed = self.shell(name, &plugin).each("health check", &manifest.health).await;
            plugin.checkup = Some(Checkup { at: self.registry.clock.now(), failed });
            self.save(name, Some(&plugin))?;
        }
        view(plugin)
    }

    pub async fn remove(&self, name: &str, force: bool) -> anyhow::Result<String> {
        self.check_unneeded(name, &[Standing::Enabled, Standing::Disabled])?;
        let is_unfinished = self.find(name)?.0.state == Standing::Unfinished;
        let failed = self.tear_down(name, force || is_unfinished).await?;
        Ok(failed.iter().fold(format!("{name} is removed."), |told, failure| format!("{told} But {failure}.")))
    }

    /// With `force`, returns the steps that failed.
    async fn tear_down(&self, name: &str, force: bool) -> anyhow::Result<Vec<String>> {
        self.switch_off(name)?;
        let (plugin, manifest) = self.find(name)?;
        let (shell, mut failed) = (self.shell(name, &plugin), Vec::new());
        if force {
            failed = shell.each("uninstall step", &manifest.uninstall).await;
        } else if let Err(cause) = shell.all("uninstall step", &manifest.uninstall).await {
            bail!(
                "{name} is disabled but not removed: {cause}. `mantisclaw plugin remove {name} --force` removes it anyway"
            );
        }
        self.delete_folder(name)?;
        self.save(name, None).map(|()| failed)
    }

    fn delete_folder(&self, name: &str) -> anyhow::Result<()> {
        let folder = self.home().plugin_folder(name);
        match std::fs::remove_dir_all(&folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot delete {}: {error}", folder.display()),
            _ => Ok(()),
        }
    }
}
