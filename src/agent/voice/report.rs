//! The agent's own state in a few sentences, read from the journal and the body, never from a model.

use chrono::Timelike;

use crate::agent::Agent;
use crate::body::Body;
use crate::protocol::aams::Milestone;
use crate::protocol::models::money;
use crate::protocol::run::Outcome;
use crate::protocol::text::preview;
use crate::protocol::view::{Failure, State};
use crate::voice::intent::Topic;
use crate::voice::wording::{count, list};

/// Of a summary or a problem, in characters.
const QUOTED: usize = 160;

fn sentences(parts: impl IntoIterator<Item = Option<String>>) -> String {
    let parts = parts.into_iter().flatten().map(|part| format!("{}.", part.trim_end_matches('.')));
    parts.collect::<Vec<_>>().join(" ")
}

/// `lead` and a list, unless that is empty.
fn listed<T: ToString>(lead: &str, items: impl IntoIterator<Item = T>) -> Option<String> {
    Some(list(items)).filter(|items| !items.is_empty()).map(|items| format!("{lead} {items}"))
}

impl Agent {
    pub(super) fn greeting(&self) -> Result<String, Failure> {
        let present = self.present();
        let part = match self.registry().clock.now().with_timezone(&present.config.zone).hour() {
            4..12 => "morning",
            12..18 => "afternoon",
            _ => "evening",
        };
        let owner = present.latest.owner.as_ref().map(|owner| format!(", {owner}")).unwrap_or_default();
        let project = Body::new(self.registry().live.home()).project().ok().flatten();
        Ok(sentences([
            Some(format!("Good {part}{owner}. This is {}", self.persona().name)),
            project.map(|project| format!("We are in the project {}", project.name)),
            Some(self.todays_work()?),
            self.requests_in_words()?,
        ]))
    }

    pub(super) async fn report(&self, topic: Topic) -> Result<String, Failure> {
        let body = Body::new(self.registry().live.home());
        Ok(match topic {
            Topic::Project => match body.project() {
                Ok(Some(project)) => {
                    let (reached, open): (Vec<_>, Vec<_>) = project.milestones.iter().partition(|it| it.is_reached());
                    let all = count(project.milestones.len(), "milestone");
                    sentences([
                        Some(format!("We are in the project {}", project.name)),
                        (!project.milestones.is_empty()).then(|| format!("We have reached {} of {all}", reached.len())),
                        open.first().map(|Milestone { name, .. }| format!("Next is {name}")),
                    ])
                }
                Ok(None) => "No project is active.".into(),
                Err(problem) => format!("I cannot read the project: {problem}"),
            },
            Topic::Workpapers => {
                let papers = body.workpapers(false).map_err(Failure::new)?;
                let names = papers.iter().map(|paper| paper.name.trim_end_matches(".md"));
                let lead = format!("I have {} open:", count(papers.len(), "workpaper"));
                sentences([listed(&lead, names).or(Some("No workpaper is open".into()))])
            }
            Topic::Health => {
                let status = self.status(false).await?;
                let named = |state| status.agendas.iter().filter(move |it| it.state == state).map(|it| &it.name);
                let problems = count(status.problems.len(), "problem");
                sentences([
                    Some(format!("I am {}, with {}", status.health, count(status.agendas.len(), "agenda"))),
                    listed("Running now:", named(State::Running)),
                    listed("Blocked:", named(State::Blocked)),
                    status.problems.first().map(|first| {
                        format!("I see {problems}, starting in {}: {}", first.file, preview(&first.message, QUOTED))
                    }),
                    self.requests_in_words()?,
                ])
            }
            Topic::Today => self.todays_work()?,
            Topic::Approvals => sentences([self.requests_in_words()?.or(Some("Nothing waits for you".into()))]),
            Topic::Agendas => {
                let (agendas, zone) = (self.status(false).await?.agendas, self.present().config.zone);
                let next = agendas.iter().filter_map(|agenda| Some((agenda.next?, &agenda.name))).min();
                let lead = format!("I have {}:", count(agendas.len(), "agenda"));
                sentences([
                    listed(&lead, agendas.iter().map(|agenda| &agenda.name)).or(Some("I have no agenda".into())),
                    next.map(|(time, name)| {
                        format!("Next is {name}, on {}", time.with_timezone(&zone).format("%A, %B %-d, at %-H:%M"))
                    }),
                ])
            }
            Topic::Tokens => {
                let (status, present) = (self.status(false).await?, self.present());
                let budget = present.config.settings.budget.tokens_per_day;
                sentences([
                    Some(format!("Today I have used {} of {budget} tokens", status.tokens_today)),
                    status.cost_today.filter(|cost| *cost > 0.0).map(|cost| format!("They cost {}", money(Some(cost)))),
                ])
            }
            Topic::Persona => format!("My name is {}.", self.persona().name),
        })
    }

    fn todays_work(&self) -> Result<String, Failure> {
        let registry = self.registry();
        let today = registry.today(&self.present());
        let ended = |outcome| registry.journal.read(|db| db.work_since(today, outcome));
        let (done, mut stopped) = (ended(Outcome::Done)?, Vec::new());
        for outcome in [Outcome::Blocked, Outcome::Stuck, Outcome::Failed] {
            stopped.extend(ended(outcome)?.into_iter().map(|(agenda, ..)| agenda));
        }
        stopped.sort_unstable();
        stopped.dedup();
        let runs = count(done.iter().map(|(_, runs, _)| *runs as usize).sum(), "run");
        let finished = listed(&format!("Today I finished {runs}, for"), done.iter().map(|(agenda, ..)| agenda));
        let latest = done.first().map(|(.., summary)| preview(summary, QUOTED)).filter(|summary| !summary.is_empty());
        Ok(sentences([
            finished.or(Some("No agenda has finished any work today".into())),
            latest.map(|summary| format!("The latest: {summary}")),
            listed("Work stopped for", stopped),
        ]))
    }

    fn requests_in_words(&self) -> Result<Option<String>, Failure> {
        let waiting = self.registry().journal.read(|db| db.pending_approvals(self.registry().clock.now()))?;
        let lead = format!("The inbox has {} for you, from", count(waiting.len(), "request"));
        let mut agendas: Vec<_> = waiting.into_iter().map(|approval| approval.agenda).collect();
        agendas.sort_unstable();
        agendas.dedup();
        Ok(listed(&lead, agendas))
    }
}
