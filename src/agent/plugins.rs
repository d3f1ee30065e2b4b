//! The `plugin` commands.

use std::sync::Arc;

use super::Agent;
use super::dispatch::Answer;
use crate::plugins::{self, Rack};
use crate::protocol::plugins::{PluginCommand, Standing};
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};

impl Agent {
    pub(super) async fn plugin(self: &Arc<Self>, command: PluginCommand) -> Answer {
        let all = plugins::list(self.registry().live.home()).map_err(Failure::new)?;
        if let Some(name) = command.plugin().filter(|name| !all.iter().any(|plugin| plugin.name == *name)) {
            let why = format!("there is no plugin \"{}\"; `mantisclaw plugin list` shows them", preview(name, 60));
            return Err(Failure::wrong_call(why));
        }
        let agent = self.clone();
        // In a task of its own, so that a browser that leaves does not stop the steps half-way.
        let answer = tokio::spawn(async move { agent.work_on_plugins(command).await }).await.map_err(Failure::new)?;
        answer.map_err(|error| Failure::new(self.present().redactor.text(&format!("{error:#}"))))
    }

    async fn work_on_plugins(&self, command: PluginCommand) -> anyhow::Result<Response> {
        let (rack, home) = (|| Rack::open(self.registry()), self.registry().live.home());
        let message = match command {
            PluginCommand::List => return Ok(Response::Plugins(plugins::list(home)?)),
            PluginCommand::Add { source, approve: None, .. } => {
                return Ok(Response::Plan(rack().await.stage(&source).await?.plan.into()));
            }
            PluginCommand::Add { source, approve: Some(code), set } => {
                let rack = rack().await;
                rack.install(rack.stage(&source).await?, &code, set).await?
            }
            PluginCommand::Check { name: Some(name) } => {
                return Ok(Response::Checkups(vec![rack().await.check(&name).await?]));
            }
            PluginCommand::Check { name: None } => {
                let mut checked = Vec::new();
                for plugin in plugins::list(home)?.into_iter().filter(|plugin| plugin.state == Standing::Enabled) {
                    checked.push(rack().await.check(&plugin.name).await?);
                }
                return Ok(Response::Checkups(checked));
            }
            PluginCommand::Set { name, values } => rack().await.set(&name, values)?,
            PluginCommand::Enable { name } => rack().await.enable(&name)?,
            PluginCommand::Disable { name } => rack().await.disable(&name)?,
            PluginCommand::Remove { name, force } => rack().await.remove(&name, force).await?,
        };
        self.runtime.poke();
        Ok(Response::Done { message })
    }
}
