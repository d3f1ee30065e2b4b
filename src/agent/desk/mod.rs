//! What the dashboard shows and does beyond the command line.

mod files;
mod identity;
mod logs;
mod work;

use std::sync::Arc;

use super::Agent;
use super::dispatch::Answer;
use crate::protocol::chat::picture_type;
use crate::protocol::desk::{DeskCommand, DeskView, Overview, Request};
use crate::protocol::run::Wait;
use crate::protocol::view::{Failure, Response};

impl Agent {
    pub(super) async fn desk(self: &Arc<Self>, command: DeskCommand) -> Answer {
        let agent = self.clone();
        // Off the loop's threads: a folder may hold 100,000 files.
        let view = tokio::task::spawn_blocking(move || agent.desk_view(command)).await.map_err(Failure::new)??;
        Ok(Response::Desk(Box::new(view)))
    }

    fn desk_view(&self, command: DeskCommand) -> Result<DeskView, Failure> {
        Ok(match command {
            DeskCommand::Overview => DeskView::Overview(self.overview()?),
            DeskCommand::Feed => DeskView::Feed(self.feed()?),
            DeskCommand::Agendas { find, skip } => DeskView::Agendas(self.agenda_rows(&find, skip)?),
            DeskCommand::AgendaNames => {
                let identity = &self.present().latest;
                let all = std::iter::once(&identity.chat).chain(&identity.agendas);
                DeskView::AgendaNames(all.map(|agenda| agenda.name.clone()).collect())
            }
            DeskCommand::Pause { agenda, paused } => DeskView::Pause(self.pause(&agenda, paused)?),
            DeskCommand::Runs { agenda, before } => DeskView::Runs(self.run_list(agenda.as_deref(), before)?),
            DeskCommand::Requests => DeskView::Requests(self.requests()?),
            DeskCommand::Usage => DeskView::Usage(self.ledger()?),
            DeskCommand::Project => DeskView::Project(self.project()),
            DeskCommand::Workpapers { closed } => DeskView::Workpapers(self.workpapers(closed)?),
            DeskCommand::Embedding => DeskView::Embedding(self.registry().memory.filled()),
            DeskCommand::Identity { file } => DeskView::Identity(self.source(file)),
            DeskCommand::Save { file, text, version } => DeskView::Save(self.save(file, &text, &version)?),
            DeskCommand::Folder { path, skip } => DeskView::Folder(self.folder(&path, skip)?),
            DeskCommand::Preview { path } => DeskView::Preview(self.preview(&path)?),
            DeskCommand::Picture { content } => {
                let bytes = self.registry().journal.read(|db| db.content(&content))?.unwrap_or_default();
                let media_type =
                    picture_type(&bytes).ok_or_else(|| Failure::wrong_call("that picture is no longer kept"))?;
                DeskView::Picture((media_type.into(), bytes))
            }
            DeskCommand::Log { find, level } => DeskView::Log(self.log(&find, level)?),
            DeskCommand::Prompts { at } => DeskView::Prompts(self.prompts(at)?.into()),
        })
    }

    fn overview(&self) -> Result<Overview, Failure> {
        let (registry, present) = (self.registry(), self.present());
        let (now, today) = (registry.clock.now(), registry.today(&present));
        let (spent, requests, open) = registry.journal.read(|db| {
            let spent = db.spent_on(today..today + chrono::TimeDelta::days(2))?;
            Ok((spent, db.pending_approvals(now)?.len(), db.open_runs()?))
        })?;
        Ok(Overview {
            name: present.latest.name.clone(),
            owner: present.latest.owner.clone(),
            running: self.is_daemon(),
            health: self.health(),
            now,
            zone: present.config.zone,
            tokens_today: spent.iter().map(|(_, tokens)| tokens).sum(),
            budget: present.config.settings.budget.tokens_per_day,
            agendas: present.latest.agendas.len(),
            agents: self.fleet().map_or(0, |fleet| fleet.size()),
            requests,
            problems: present.config.problems.iter().chain(&present.latest.problems).cloned().collect(),
            outage: open.into_iter().find_map(|run| match run.wait {
                Some(Wait::Model(cause)) => Some(cause),
                _ => None,
            }),
        })
    }

    fn requests(&self) -> Result<Vec<Request>, Failure> {
        Ok(self.registry().journal.read(|db| {
            let pending = db.pending_approvals(self.registry().clock.now())?.into_iter();
            pending
                .map(|approval| {
                    Ok(Request { question: db.asked(approval.id)?.is_some_and(|asked| asked.is_question()), approval })
                })
                .collect()
        })?)
    }
}
