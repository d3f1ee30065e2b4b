//! The `skill` commands, and what `check` says of skills.

use std::path::Path;

use serde_json::json;

use super::Agent;
use super::dispatch::Answer;
use crate::protocol::Problem;
use crate::protocol::aams::slug;
use crate::protocol::dispatcher::Actor;
use crate::protocol::run::Cause;
use crate::protocol::skills::SkillCommand;
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, Response};
use crate::registry::Present;
use crate::skills::{Shelf, registries, routine};

impl Agent {
    pub(super) async fn skill(&self, actor: &Actor, command: SkillCommand) -> Answer {
        let shelf = Shelf::new(self.registry());
        let message = match command {
            SkillCommand::List => {
                return Ok(Response::Skills(shelf.all().map_err(Failure::new)?.map(|stored| stored.view()).collect()));
            }
            SkillCommand::Search { text } if text.trim().is_empty() => {
                return Err(Failure::wrong_call("there is no text to search for"));
            }
            SkillCommand::Search { text } => {
                let present = self.present();
                let found =
                    registries::search(&present.config.settings.tools.registries, &present.redactor.text(&text)).await;
                return Ok(Response::Listings(found.map_err(Failure::new)?));
            }
            SkillCommand::Run { name, set } => {
                let (stored, input) = (shelf.find(&name).map_err(Failure::wrong_call)?, set.into_iter().collect());
                if let Some(missing) = stored.skill.missing(&input) {
                    let cause = format!("\"{name}\" needs the input {missing}. Give each as --set NAME=VALUE");
                    return Err(Failure::wrong_call(cause));
                }
                let args = json!({ "name": stored.name, "input": input });
                return self.perform_call(actor, &*self.usable(None)?, Cause::Skill, "run_skill".into(), args).await;
            }
            SkillCommand::Add { source, name } => match source.strip_prefix("run:") {
                Some(run) => self.keep_run(&shelf, run, name)?,
                None => shelf.add(&source, name.as_deref()).await.map_err(Failure::new)?,
            },
            SkillCommand::Remove { name } => {
                shelf.remove(&shelf.find(&name).map_err(Failure::wrong_call)?).map_err(Failure::new)?
            }
        };
        Ok(Response::Done { message })
    }

    fn keep_run(&self, shelf: &Shelf<'_>, number: &str, name: Option<String>) -> Result<String, Failure> {
        let id = number.parse().map_err(|_| Failure::wrong_call("give a run by its number, as in run:12"))?;
        let run = self.find_run(id)?;
        if !run.outcome.is_success() {
            return Err(Failure::new(format!("run {id} is {}; only one that went well makes a skill", run.outcome)));
        }
        let name = name.unwrap_or_else(|| slug(&format!("{} {id}", preview(&run.order.agenda, 30))));
        Shelf::check_name(&name).map_err(Failure::wrong_call)?;
        let steps = self.registry().journal.read(|db| db.steps(id))?;
        let description = preview(&self.present().redactor.text(&run.order.task), 200);
        let text = routine(&name, &description, &steps)
            .ok_or_else(|| Failure::new(format!("run {id} has no step that could be repeated")))?;
        let added = shelf.install(text.as_bytes(), Some(&name), Path::new(&name), None).map_err(Failure::new)?;
        Ok(format!("{added} It repeats the run's arguments word for word; put {{name}} where one should vary."))
    }

    /// Faulty skills, and agendas whose skill cannot run. A skill that only lacks something is no fault by itself.
    pub(super) fn skill_problems(&self, present: &Present) -> Result<Vec<Problem>, Failure> {
        let shelf = Shelf::new(self.registry());
        let mut problems: Vec<_> = shelf.all().map_err(Failure::new)?.filter_map(|stored| stored.fault).collect();
        for agenda in &present.latest.agendas {
            let Some(call) = &agenda.skill else { continue };
            let name = &call.name;
            let cause = shelf.find(name).map_or_else(Some, |stored| {
                let lacks = stored.lacks.map(|lacks| format!("the skill \"{name}\" cannot run: {lacks}."));
                let missing = stored.skill.missing(&call.input);
                let advice = format!("Write it as \"skill: {name} NAME=VALUE\".");
                lacks.or(missing.map(|missing| format!("the skill \"{name}\" needs the input {missing}. {advice}")))
            });
            problems.extend(cause.map(|cause| Problem::new(agenda.file, agenda.line_of("skill"), cause)));
        }
        Ok(problems)
    }
}
