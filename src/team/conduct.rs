//! Carrying out a workflow: one run that makes no model call itself, with a child for each try of a step.

use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::future::ready;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::Deserialize;

use super::course::{Course, Job};
use super::delegate::{answer, begun, handed_to, other_agent};
use super::library::{Library, pinned};
use super::workflow::{Step, Work, Workflow};
use crate::protocol::chat::ToolCall;
use crate::protocol::effect::{Effect, Reading, Snapshot};
use crate::protocol::event::Event;
use crate::protocol::run::{Cause, Order, Terms, Wait};
use crate::protocol::text::decode;
use crate::protocol::workflow::plain;
use crate::registry::{Call, CallError, Group, Halt, Level, Output, Spec, Tool};

/// How many steps are under way at once. The runtime lets fewer at the model.
const AT_ONCE: usize = 32;

/// Run a workflow, and get its output.
#[derive(Deserialize, JsonSchema)]
pub struct RunWorkflow {
    #[serde(alias = "workflow")]
    name: String,
    /// Text, or a JSON object with its inputs by name
    input: Option<String>,
    #[serde(default)]
    #[schemars(skip)]
    set: BTreeMap<String, String>,
}

impl RunWorkflow {
    /// The run depends on the file either way, so that mending it wakes the agenda.
    fn order(mut self, cx: &Call<'_>) -> Result<Order, CallError> {
        let (library, own) = (Library::new(cx.registry), &cx.caller.order);
        let stored = library.find(&self.name).map_err(|cause| {
            library.place_for(&self.name).into_iter().for_each(|place| depend(cx, &place.key, Snapshot::default()));
            CallError::Failed(cause)
        })?;
        depend(cx, &stored.key, Snapshot::of(&stored.bytes));
        let is_agendas = own.cause.is_agenda_work() && own.plan.is_some();
        let input = match (self.input, &own.cause) {
            (Some(input), _) => input,
            (None, _) if !is_agendas => String::new(),
            (None, Cause::Webhook { body, .. }) => decode(&cx.kept(body)?.unwrap_or_default()).0.into_owned(),
            (None, _) => own.task.clone(),
        };
        self.set.extend(is_agendas.then(|| ("changed".into(), own.changed.join("\n"))));
        let order = library.order(&stored, input, self.set, own.rehearsal).map_err(|it| CallError::Failed(it.error))?;
        // Only the owner's own order may have a budget of its own. Any other has a share of its caller's.
        Ok(Order { tokens: order.tokens.filter(|_| is_agendas), ..order })
    }
}

fn depend(cx: &Call<'_>, path: &str, snapshot: Snapshot) {
    if cx.scope.place(path).is_ok() {
        cx.report(Effect::Read(Reading::whole(path.into(), snapshot, false)));
    }
}

impl Tool for RunWorkflow {
    const SPEC: Spec = Spec::new("run_workflow", Group::Team, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let order = match begun(cx)?.map(|run| run.order) {
            Some(order) => {
                if let Cause::Workflow(launch) = &order.cause {
                    depend(cx, &launch.file, launch.source.clone());
                }
                order
            }
            None => self.order(cx)?,
        };
        answer(cx.child(&cx.slot(), order, None).await?)
    }
}

/// Goes through the workflow that the run's cause holds.
#[derive(Deserialize, JsonSchema)]
pub struct Conduct {}

impl Tool for Conduct {
    const SPEC: Spec = Spec::new("workflow", Group::Runtime, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let (launch, workflow) = pinned(cx.registry, &cx.caller.order).map_err(CallError::Failed)?;
        let mut course = Course::new(&workflow, launch, &cx.caller.order.task, cx.caller.run);
        let ended = tokio::time::timeout(workflow.timeout, follow(cx, &launch.name, &workflow, &mut course)).await;
        let Ok(ended) = ended else {
            let late = format!("the workflow took over {}", humantime::format_duration(workflow.timeout));
            return cx.stop_children(&late).and(Err(CallError::Failed(late)));
        };
        ended?;
        course.failure().map_or_else(|| Ok(Output::text(course.output())), |cause| Err(CallError::Failed(cause)))
    }
}

/// Until every step is over, or all that is left must wait.
async fn follow(cx: &Call<'_>, name: &str, workflow: &Workflow, course: &mut Course<'_>) -> Result<(), CallError> {
    let attempt = |job: Job| async move {
        let step = &workflow.steps[job.step];
        let ended = cx.child(&job.key, order(cx, name, workflow, step, &job), step.timeout).await;
        (job, ended)
    };
    let (mut under_way, mut halted) = (FuturesUnordered::new(), Vec::<(Job, Halt)>::new());
    let events = cx.registry.events.listen(None);
    let mut ticks = pin!(events.filter(|(_, event)| ready(matches!(**event, Event::Tick { .. } | Event::Reset {}))));
    // What holds up one step for the model, the budget or the disk would hold up the next.
    let mut may_start = true;
    loop {
        while let Some(job) = (may_start && under_way.len() < AT_ONCE).then(|| course.next_job()).flatten() {
            under_way.push(attempt(job));
        }
        tokio::select! {
            biased;
            next = under_way.next() => match next {
                Some((job, Ok(run))) => course.ended(job.step, &run),
                Some((job, Err(CallError::Halt(halt)))) => {
                    may_start &= matches!(halt, Halt::Wait(Wait::Owner { .. }));
                    halted.push((job, halt));
                }
                Some((_, Err(error))) => return Err(error),
                None => break,
            },
            // A branch that has its answer need not wait for the others to end.
            Some(_) = ticks.next(), if !halted.is_empty() => {
                under_way.extend(halted.extract_if(.., |(_, halt)| is_answered(cx, halt)).map(|(job, _)| attempt(job)));
            }
        }
        // Steps that never wait must not keep a cancellation from being heard.
        tokio::task::yield_now().await;
    }
    halted.into_iter().map(|(_, halt)| halt).reduce(Halt::or_sooner).map_or(Ok(()), |halt| Err(halt.into()))
}

fn is_answered(cx: &Call<'_>, halt: &Halt) -> bool {
    let Halt::Wait(Wait::Owner { approval, .. }) = halt else { return false };
    cx.registry.journal.read(|db| db.asked(*approval)).is_ok_and(|it| it.is_none_or(|it| !it.is_pending(cx.now())))
}

fn order(cx: &Call<'_>, name: &str, workflow: &Workflow, step: &Step, job: &Job) -> Order {
    let order = Order { cause: Cause::Step { workflow: name.into(), name: step.name.clone() }, ..Order::default() };
    if let Work::Call { tool, .. } = &step.work {
        return Order {
            plan: Some(ToolCall { name: tool.clone(), args: job.input.clone(), ..ToolCall::default() }),
            ..order
        };
    }
    let role = step.agent.as_ref().and_then(|agent| workflow.roles.get(agent));
    let in_group = |name: &String| {
        let tools = cx.registry.tools.public().filter(|entry| entry.spec.names().contains(&name.as_str()));
        let tools: Vec<_> = tools.map(|entry| entry.spec.name.to_owned()).collect();
        if tools.is_empty() { vec![name.clone()] } else { tools }
    };
    let terms = Terms {
        role: role.map(|role| cx.present.redactor.text(&role.prompt).into()).unwrap_or_default(),
        tools: role.iter().flat_map(|role| &role.tools).chain(&step.tools).chain(&step.must_use).cloned().collect(),
        must_use: step.must_use.iter().flat_map(in_group).collect(),
        verdicts: step.verdicts.clone(),
    };
    let order = Order { task: plain(&job.input), terms, ..order };
    // An agent that has gone since the start fails this step alone, and says why.
    let other = |agent: &String| other_agent(cx.registry, agent).unwrap_or_else(|_| Some(agent.clone()));
    match step.agent.as_ref().filter(|_| role.is_none()).and_then(other) {
        Some(other) => handed_to(other, order),
        None => order,
    }
}
