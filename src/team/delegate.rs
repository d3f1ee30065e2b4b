//! Handing a task to a run with a fresh context, here or at another agent.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::journal::Run;
use crate::protocol::chat::ToolCall;
use crate::protocol::effect::Effect;
use crate::protocol::run::{Cause, Control, Order, Outcome, Parent};
use crate::protocol::team::Assignment;
use crate::protocol::text::preview;
use crate::registry::{Call, CallError, Group, Level, Output, Registry, Spec, Tool};

/// How many delegates one run may have.
const CHILDREN: usize = 32;

/// None if the name is this agent's own.
pub fn other_agent(registry: &Registry, name: &str) -> Result<Option<String>, String> {
    let name = name.trim().trim_start_matches('@');
    let is_own = name.to_lowercase() == registry.live.present().latest.name.to_lowercase();
    let alone = || Err(format!("there is no agent \"{}\": this agent works alone", preview(name, 60)));
    match registry.team.peers().map_or_else(alone, |peers| peers.check(name)) {
        Ok(()) => Ok(Some(name.into())),
        Err(_) if is_own => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// The order of the run that stands for another agent's work.
pub fn handed_to(to: String, order: Order) -> Order {
    Order { cause: Cause::Handed { to }, plan: Some(given(Assign::SPEC)), ..order }
}

/// The plan of a run whose order holds all that this tool needs.
pub fn given(spec: Spec) -> ToolCall {
    ToolCall { name: spec.name.into(), args: json!({}), ..ToolCall::default() }
}

/// The child that this very call began before its run was interrupted.
pub fn begun(cx: &Call<'_>) -> Result<Option<Run>, CallError> {
    Ok(cx.registry.journal.read(|db| db.run_with_ticket(&Parent::ticket(cx.caller.run, &cx.slot())))?)
}

pub fn answer(child: Run) -> Result<Output, CallError> {
    match child.outcome {
        Outcome::Done => Ok(Output::text(child.summary)),
        Outcome::Cancelled => Err(CallError::Denied(format!("run {}: {}", child.id, child.summary))),
        outcome => Err(CallError::Failed(format!("run {} ended {outcome}: {}", child.id, child.summary))),
    }
}

/// Hand a sub-task to a helper, and get its answer. Several calls in one reply work side by side.
#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    /// All that the helper must know; it sees nothing else of your work
    #[serde(alias = "prompt")]
    task: String,
    /// Only if you were told of another agent: its name
    agent: Option<String>,
}

impl Tool for Delegate {
    const SPEC: Spec = Spec::new("delegate", Group::Team, Level::Write);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        if self.task.trim().is_empty() {
            return Err(CallError::Failed("the task is empty".into()));
        }
        let (slot, steps) = (cx.slot(), cx.registry.journal.read(|db| db.steps(cx.caller.run))?);
        let earlier = steps.iter().take_while(|step| step.slot != slot).filter(|step| step.tool == Self::SPEC.name);
        if earlier.count() >= CHILDREN {
            return Err(CallError::Failed(format!("a run may have {CHILDREN} delegates. Do the rest yourself")));
        }
        let order = Order { cause: Cause::Delegate, task: self.task, ..Order::default() };
        let named = self.agent.filter(|name| !name.trim().is_empty());
        let order = match named.as_ref().map(|name| other_agent(cx.registry, name)).transpose() {
            Ok(Some(Some(other))) => handed_to(other, order),
            Ok(_) => order,
            Err(cause) => begun(cx)?.map(|run| run.order).ok_or_else(|| {
                cx.registry
                    .team
                    .peers()
                    .zip(named)
                    .inspect(|(peers, name)| peers.note_refusal(name.trim(), &order.task));
                CallError::Failed(format!(
                    "{}. Leave out `agent` for a helper of your own",
                    cause.trim_end_matches('.')
                ))
            })?,
        };
        answer(cx.child(&slot, order, None).await?)
    }
}

/// Gives the run's task to the agent that its cause names. The key makes it safe to do so again after a crash.
#[derive(Deserialize, JsonSchema)]
pub struct Assign {}

impl Tool for Assign {
    const SPEC: Spec = Spec::new("assign", Group::Runtime, Level::Read);

    async fn call(self, cx: &Call<'_>) -> Result<Output, CallError> {
        let (registry, order) = (cx.registry, &cx.caller.order);
        let run = registry.journal.read(|db| db.find_run(cx.caller.run))?;
        let (Cause::Handed { to }, Some(run), Some(peers)) = (&order.cause, run, registry.team.peers()) else {
            return Err(CallError::Failed("the other agents are out of reach".into()));
        };
        let [.., budget] = registry.limits(&cx.present, &cx.agenda, order, cx.caller.root())?;
        let assignment = Assignment {
            key: run.key(),
            from: cx.present.latest.name.clone(),
            task: order.task.clone(),
            background: None,
            level: Some(order.level.unwrap_or(cx.present.config.settings.security.permission_level)),
            tokens: Some(budget.tokens.saturating_sub(budget.spent.tokens)),
            operator: order.operator.clone(),
            tainted: cx.is_tainted()?,
            rehearsal: order.rehearsal,
            depth: order.depth,
            verdicts: order.terms.verdicts.clone(),
        };
        let report = peers.assign(to, assignment).await.map_err(CallError::Failed)?;
        let verdict = report.verdict.filter(|verdict| order.terms.verdicts.contains(verdict));
        registry.journal.write(|db| {
            verdict.as_ref().map(|verdict| db.save_verdict(run.id, verdict)).transpose()?;
            let uncharged = report.tokens.saturating_sub(run.tokens).try_into().unwrap_or(u32::MAX);
            if uncharged > 0 { db.charge(run.id, uncharged, report.cost) } else { Ok(()) }
        })?;
        let whose = format!("run {} of {to}", report.run);
        if report.tainted {
            cx.taint(&whose);
        }
        if report.acted {
            cx.report(Effect::Reached(whose.clone()));
        }
        match report.outcome {
            Outcome::Done if verdict.is_some() || order.terms.verdicts.is_empty() => Ok(Output::text(report.answer)),
            Outcome::Done => Err(CallError::Failed(format!("{whose} gave no verdict"))),
            outcome => {
                let summary = format!("{whose} ended {outcome}: {}", report.answer);
                Ok(Output { text: summary.clone(), control: Some(Control::Finish { outcome, summary, wake_at: None }) })
            }
        }
    }
}
