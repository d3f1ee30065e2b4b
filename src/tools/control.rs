//! Ending a run, sending a message, and asking for more tools.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::Deserialize;

use super::fail;
use crate::identity::{DoneWhen, Schedule, when};
use crate::protocol::run::{Control, Outcome};
use crate::protocol::text::{decode, tail};
use crate::registry::{Call, CallError, Group, Level, Output, Spec, Tool};
use crate::skills::Shelf;

const SOONEST_WAKE: TimeDelta = TimeDelta::seconds(60);

/// End the run: done, quiet (nothing to do), blocked (you need the owner) or continue (go on in a new run).
#[derive(Deserialize, JsonSchema)]
pub struct Finish {
    status: Status,
    /// What you did, your answer, or notes for the next run
    summary: String,
    /// When to look again, such as "in 2h"
    wake_at: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    #[serde(alias = "success", alias = "completed", alias = "complete", alias = "ok")]
    Done,
    Quiet,
    Blocked,
    #[serde(alias = "continued")]
    Continue,
}

impl Tool for Finish {
    const SPEC: Spec = Spec::new("finish", Group::Control, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let now = cx.now();
        let wake_at = match self
            .wake_at
            .filter(|text| !text.trim().is_empty())
            .map(|text| when::parse(&text, now, cx.agenda.zone))
        {
            None => None,
            Some(Ok(Schedule::At(time))) => Some(time.max(now + SOONEST_WAKE)),
            Some(Ok(_)) => return fail("wake_at is one time, not a repeating one"),
            Some(Err(cause)) => return fail(format!("wake_at: {cause}")),
        };
        let outcome = match self.status {
            Status::Done => Outcome::Done,
            Status::Quiet => Outcome::Quiet,
            Status::Blocked => Outcome::Blocked,
            Status::Continue => Outcome::Continued,
        };
        let later = |time: crate::protocol::Time| {
            format!("the next look is at {}", time.with_timezone(&cx.agenda.zone).format("%F %T %Z"))
        };
        Ok(Output {
            text: wake_at.map_or("ok".into(), later),
            control: Some(Control::Finish { outcome, summary: self.summary, wake_at }),
        })
    }
}

/// Send the owner a message. Nothing else that you write reaches them.
#[derive(Deserialize, JsonSchema)]
pub struct Notify {
    #[serde(alias = "message")]
    text: String,
    /// Drops repeats with the same key
    key: Option<String>,
}

impl Tool for Notify {
    const SPEC: Spec = Spec::new("notify", Group::Control, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        if self.text.trim().is_empty() {
            return fail("the message is empty");
        }
        let sent = cx.send(&self.text, self.key.as_deref().filter(|key| !key.is_empty()))?;
        Ok(Output::text(if sent { "sent" } else { "the owner already has this message" }))
    }
}

/// Get more tools: organise (search, move, delete), agenda (schedule, ask), web, code, computer, analysis, body, skills, team (delegate); or a skill by name.
#[derive(Deserialize, JsonSchema)]
pub struct LoadTools {
    name: String,
}

impl Tool for LoadTools {
    const SPEC: Spec = Spec::new("load_tools", Group::Control, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let name = self.name.trim().to_lowercase().replace("organize", "organise");
        let tools = cx.registry.available().filter(|entry| entry.spec.names().contains(&name.as_str()));
        let tools: Vec<_> = tools.map(|entry| entry.spec.name.to_owned()).collect();
        if tools.is_empty() && cx.present.config.settings.mcp_servers.contains_key(&name) {
            let names: Vec<_> = crate::mcp::tools(cx, &name).await?.into_iter().map(|tool| tool.name).collect();
            return Ok(Output {
                text: format!("you now have {}", names.join(", ")),
                control: Some(Control::Load(vec![name])),
            });
        }
        // A published skill may have a tool's name, as `summarize` does. It then comes with that tool.
        let is_skill = Shelf::new(cx.registry).find(&name).is_ok_and(|stored| stored.problem().is_none());
        if is_skill || tools.is_empty() {
            let mut output = super::skills::load(cx, self.name.trim())?;
            if let Some(Control::Load(needed)) = &mut output.control {
                needed.extend(tools);
            }
            return Ok(output);
        }
        Ok(Output { text: format!("you now have {}", tools.join(", ")), control: Some(Control::Load(tools)) })
    }
}

/// Says which `done_when` conditions do not hold; empty if all do.
#[derive(Deserialize, JsonSchema)]
pub struct CheckDone {
    #[schemars(skip)]
    conditions: Vec<DoneWhen>,
}

impl Tool for CheckDone {
    const SPEC: Spec = Spec::new("check_done", Group::Runtime, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let mut unmet = Vec::new();
        for condition in &self.conditions {
            let mut detail = String::new();
            let holds = match condition {
                DoneWhen::Exists(path) => {
                    cx.scope.place(path)?.is_dir() || cx.content(&cx.scope.place(path)?)?.is_some()
                }
                DoneWhen::Contains(path, wanted) => cx
                    .bytes(&cx.scope.place(path)?)?
                    .is_some_and(|bytes| decode(&bytes).0.to_lowercase().contains(&wanted.to_lowercase())),
                // It would judge files that the rehearsal has not really written.
                DoneWhen::Succeeds(_) if cx.is_rehearsal() => true,
                DoneWhen::Succeeds(command) => {
                    let ran =
                        cx.registry.check_with(&cx.present, &cx.agenda, command).await.map_err(CallError::Failed)?;
                    let output = cx.present.redactor.text(ran.output.trim());
                    detail = format!(
                        " ({})",
                        ran.end.clone().map_or_else(
                            |limit| limit,
                            |status| format!("exit status {status}: {}", tail(&output, 200))
                        )
                    );
                    ran.end == Ok(0)
                }
            };
            unmet.extend((!holds).then(|| format!("{condition}{detail}")));
        }
        Ok(Output::text(unmet.join("; ")))
    }
}
