//! The `workflow` commands, and what `check` says of workflows.

use std::borrow::Cow;
use std::time::Duration;

use super::Agent;
use super::dispatch::Answer;
use crate::identity::edit::line_ending;
use crate::protocol::desk::Saving;
use crate::protocol::dispatcher::Actor;
use crate::protocol::effect::hash;
use crate::protocol::run::{Cause, Order};
use crate::protocol::text::{decode, encode_like};
use crate::protocol::view::{Failure, Response};
use crate::protocol::workflow::{Flow, PastRun, Sheet, Stage, Start, WorkflowCommand, WorkflowView};
use crate::protocol::{Problem, RunId};
use crate::registry::Present;
use crate::team::{self, Library, Stored};
use crate::world::files::Place;

const PAST_RUNS: u32 = 5;
const BEGINNING: &str = r#"description: Draft a note and check it
status: draft
steps:
  draft:
    prompt: "Draft a note on {{ input }}"
    next: [check]
  check:
    prompt: "Check this, and give the corrected note: {{ draft.output }}"
"#;

/// A workflow's file as it is on disk now.
struct Disk {
    place: Place,
    bytes: Option<Vec<u8>>,
}

impl Disk {
    fn of(library: &Library<'_>, file: &str) -> Result<Self, Failure> {
        let place = library.place_for(file).map_err(Failure::wrong_call)?;
        let content = place.content().map_err(Failure::new)?;
        let whole =
            content.map(|it| it.whole().map(<[u8]>::to_vec).ok_or(Failure::new("it is too large to edit here")));
        Ok(Self { bytes: whole.transpose()?, place })
    }

    fn file(&self) -> &str {
        self.place.key.rsplit('/').next().unwrap_or_default()
    }

    fn text(&self) -> String {
        decode(self.bytes.as_deref().unwrap_or_default()).0.replace("\r\n", "\n")
    }

    fn version(&self) -> String {
        self.bytes.as_ref().map(hash).unwrap_or_default()
    }
}

impl Agent {
    pub(super) async fn workflow(&self, actor: &Actor, command: WorkflowCommand) -> Answer {
        let library = Library::new(self.registry());
        Ok(match command {
            WorkflowCommand::List => {
                let all = library.all().map_err(Failure::new)?;
                Response::Workflows(all.map(|stored| self.workflow_view(stored)).collect::<Result<_, _>>()?)
            }
            WorkflowCommand::Run { name, start } => return self.start_workflow(actor, &library, &name, start).await,
            WorkflowCommand::Show { run } => Response::Flow(self.flow(run)?),
            WorkflowCommand::Open { file } => {
                let disk = Disk::of(&library, &file)?;
                let text = if disk.bytes.is_some() { disk.text() } else { BEGINNING.into() };
                Response::Sheet(self.sheet(&library, &disk, &text))
            }
            WorkflowCommand::Validate { file, text } => {
                Response::Sheet(self.sheet(&library, &Disk::of(&library, &file)?, &text))
            }
            WorkflowCommand::Save { file, text, version } => {
                Response::Saved(self.save_workflow(&library, &Disk::of(&library, &file)?, &text, &version)?)
            }
        })
    }

    fn workflow_view(&self, stored: Stored) -> Result<WorkflowView, Failure> {
        let runs = self.registry().journal.read(|db| db.runs_of_workflow(&stored.name, PAST_RUNS))?;
        Ok(WorkflowView {
            description: self.present().redactor.text(&stored.workflow.description).into(),
            status: stored.workflow.stage,
            problem: stored.problems.first().map(Problem::to_string),
            steps: stored.workflow.steps.len(),
            inputs: stored.workflow.inputs.into_keys().collect(),
            runs: runs.iter().map(|run| PastRun { id: run.id, outcome: run.outcome, started: run.started }).collect(),
            name: stored.name,
            file: stored.file,
        })
    }

    async fn start_workflow(&self, actor: &Actor, library: &Library<'_>, name: &str, start: Start) -> Answer {
        let Start { input, set, agenda, level, dry_run, detach } = start;
        if level.is_some_and(|level| !(1..=3).contains(&level)) {
            return Err(Failure::wrong_call("`level` is 1, 2 or 3"));
        }
        let (stored, agenda) = (library.find(name).map_err(Failure::wrong_call)?, self.usable(agenda.as_deref())?);
        let order = library.order(&stored, input, set.into_iter().collect(), dry_run)?;
        let order = Order { agenda: agenda.name.clone(), level, operator: Order::by(actor).operator, ..order };
        if detach {
            return Ok(Response::Flow(self.flow(self.runtime.detach(order).map_err(Failure::new)?)?));
        }
        Ok(Response::Flowed(self.flow(self.runtime.perform(order, false).await.map_err(Failure::new)?)?))
    }

    /// The run's own workflow, else the last that it started.
    fn flow(&self, id: RunId) -> Result<Box<Flow>, Failure> {
        let (own, children) = (self.find_run(id)?, self.registry().journal.read(|db| db.children(id))?);
        let mut runs = std::iter::once(&own).chain(children.iter().rev());
        let run = runs.find(|run| matches!(run.order.cause, Cause::Workflow(_))).unwrap_or(&own);
        team::flow(self.registry(), run).map(Box::new)
    }

    fn sheet(&self, library: &Library<'_>, disk: &Disk, text: &str) -> Box<Sheet> {
        let stored = library.read(disk.file(), text.into());
        Box::new(Sheet {
            text: self.present().redactor.text(text).into(),
            version: disk.version(),
            steps: team::outline(&stored.workflow),
            agents: self.registry().team.peers().map(|peers| peers.names()).unwrap_or_default(),
            problems: stored.problems,
            file: stored.file,
        })
    }

    /// A draft may be saved with its faults.
    fn save_workflow(&self, library: &Library<'_>, disk: &Disk, text: &str, version: &str) -> Result<Saving, Failure> {
        let (old, text, present) = (disk.text(), text.replace("\r\n", "\n"), self.present());
        let shown = present.redactor.text(&old);
        if disk.version() != version {
            let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*shown, &*text);
            let diff = diff.unified_diff().context_radius(1).missing_newline_hint(false).to_string();
            return Ok(Saving::Conflict { version: disk.version(), diff });
        }
        if let (Cow::Owned(_), Some(index)) = (shown, text.lines().position(|line| line.contains("[redacted]"))) {
            let message = "A secret is hidden here, and saving would lose it. Remove it.";
            return Ok(Saving::Refused { problems: vec![Problem::new(disk.file(), index + 1, message)] });
        }
        let before = disk.bytes.as_deref().unwrap_or_default();
        let bytes = encode_like(before, &text.replace('\n', line_ending(&decode(before).0)));
        let Stored { workflow, problems, bytes, .. } = library.read(disk.file(), bytes);
        if workflow.stage == Stage::Active && !problems.is_empty() {
            return Ok(Saving::Refused { problems });
        }
        disk.place.replace(disk.bytes.as_deref(), &bytes).map_err(Failure::new)?;
        Ok(Saving::Saved { version: hash(bytes), problems })
    }

    /// Faulty workflows that are not archived, and agendas whose workflow cannot run.
    pub(super) fn workflow_problems(&self, present: &Present) -> Result<Vec<Problem>, Failure> {
        let library = Library::new(self.registry());
        let in_use = library.all().map_err(Failure::new)?.filter(|stored| stored.workflow.stage != Stage::Archived);
        let mut problems: Vec<_> = in_use.flat_map(|stored| stored.problems).collect();
        for agenda in &present.latest.agendas {
            let Some(call) = &agenda.workflow else { continue };
            let cause = library.find(&call.name).map_or_else(Some, |stored| {
                let lacking = stored.values("the agenda's text", call.input.clone()).err();
                let lacking = lacking.map(|cause| cause.replace("--set", &format!("workflow: {}", call.name)));
                stored.refusal(false).or(lacking).filter(|_| stored.problems.is_empty())
            });
            problems.extend(cause.map(|cause| Problem::new(agenda.file, agenda.line_of("workflow"), cause)));
        }
        Ok(problems)
    }
}
