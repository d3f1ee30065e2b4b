//! Which step comes next, from how the earlier ones ended.
//!
//! It depends on nothing else, not even on the order in which branches end. So going through it again with the runs in
//! the journal resumes a workflow, and also tells how one stands.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::workflow::{Step, Test, Work, Workflow};
use crate::journal::Run;
use crate::protocol::RunId;
use crate::protocol::run::{Launch, Outcome};
use crate::protocol::text::preview;
use crate::protocol::workflow::Status;
use crate::skills::map_texts;

/// The most that a step's prompt or arguments may come to, in bytes.
const LONGEST: usize = 4_000_000;

pub struct Course<'a> {
    workflow: &'a Workflow,
    given: BTreeMap<&'a str, Value>,
    pub states: Vec<State>,
    ready: BTreeSet<usize>,
}

#[derive(Clone, Default)]
pub struct State {
    pub status: Status,
    pub output: String,
    pub verdict: Option<String>,
    /// Why it was skipped.
    pub note: Option<String>,
    /// The step whose failure stops all that works on from this one.
    stopped_by: Option<usize>,
    /// How many steps it still waits for.
    waits: usize,
    /// All its runs, its tries in this round, its rounds, and the times that it sent work back.
    runs: u64,
    tries: u64,
    round: u64,
    sent_back: u64,
}

/// One run to make.
pub struct Job {
    pub step: usize,
    pub key: String,
    /// The prompt, or the tool's arguments.
    pub input: Value,
}

impl<'a> Course<'a> {
    pub fn new(workflow: &'a Workflow, launch: &'a Launch, input: &str, run: RunId) -> Self {
        let mut given = BTreeMap::from([("changed", json!("")), ("input", json!(input))]);
        given.extend(launch.values.iter().map(|(name, value)| (name.as_str(), json!(value))));
        given.insert("run", json!(run));
        let mut states = vec![State::default(); workflow.steps.len()];
        workflow.steps.iter().flat_map(|step| &step.links.frees).for_each(|&later| states[later].waits += 1);
        let ready = (0..states.len()).filter(|&step| states[step].waits == 0).collect();
        Self { workflow, given, states, ready }
    }

    /// None while all that is left waits for a job that has not ended.
    pub fn next_job(&mut self) -> Option<Job> {
        while let Some(step) = self.ready.pop_first() {
            self.states[step].round += u64::from(self.states[step].tries == 0);
            match self.prepare(step) {
                Ok(Ok(input)) => {
                    let state = &mut self.states[step];
                    (state.runs, state.tries) = (state.runs + 1, state.tries + 1);
                    return Some(Job {
                        step,
                        key: format!("{}#{}", self.workflow.steps[step].name, state.runs),
                        input,
                    });
                }
                Ok(Err(why)) => {
                    self.record(step, Status::Skipped, String::new(), None);
                    self.states[step].note = Some(why);
                }
                Err(cause) => self.record(step, Status::Failed, cause, None),
            }
            self.settle(step);
        }
        None
    }

    /// The step's input, or why it is skipped.
    fn prepare(&self, position: usize) -> Result<Result<Value, String>, String> {
        let step = &self.workflow.steps[position];
        // A further try needs no second look.
        if self.states[position].tries == 0 {
            if let Some(failed) = self.stopper(step) {
                return Ok(Err(format!("{} did not succeed", self.workflow.steps[failed].name)));
            }
            let skipped = |source: &usize| self.states[*source].status == Status::Skipped;
            if !step.links.sources.is_empty() && step.links.sources.iter().all(skipped) {
                return Ok(Err("all that comes before it was skipped".into()));
            }
            if let Some(test) = &step.condition
                && !self.holds(test)?
            {
                return Ok(Err(format!("its condition is false: {}", test.written)));
            }
        }
        let (mut fault, mut size) = (None, 0);
        let mut fill = |template: &super::template::Template| {
            let text = template.render(&self.variables(&template.paths)).map_err(|cause| fault = Some(cause));
            text.inspect(|text| size += text.len()).unwrap_or_default()
        };
        let input = match &step.work {
            Work::Prompt(prompt) => fill(prompt).trim_end().into(),
            Work::Call { args, templates, .. } => map_texts(args, &mut |text| fill(&templates[text])),
        };
        match fault {
            Some(cause) => Err(format!("its template could not be filled in: {cause}")),
            None if size > LONGEST => Err("its input is over 4 MB. Pass that much in a file".into()),
            None if input == "" => Err("its prompt came out empty".into()),
            None => Ok(Ok(input)),
        }
    }

    fn stopper(&self, step: &Step) -> Option<usize> {
        step.links.sources.iter().find_map(|&source| self.states[source].stopped_by)
    }

    fn variables<'p>(&self, paths: &'p BTreeSet<String>) -> BTreeMap<&'p str, Value> {
        let value = |name: &str| match self.workflow.variables.get(name).map(|&step| &self.states[step]) {
            Some(State { status, output, verdict, round, .. }) => {
                json!({ "status": status, "output": output, "verdict": verdict.as_deref().unwrap_or(""), "round": round })
            }
            None => self.given.get(name).cloned().unwrap_or_default(),
        };
        paths.iter().filter_map(|path| path.split('.').next()).map(|name| (name, value(name))).collect()
    }

    fn holds(&self, Test { written, condition }: &Test) -> Result<bool, String> {
        condition
            .holds(&self.variables(&condition.paths))
            .map_err(|cause| format!("{written} could not be told: {cause}"))
    }

    fn record(&mut self, step: usize, status: Status, output: String, verdict: Option<String>) {
        let state = &mut self.states[step];
        (state.status, state.output, state.verdict, state.note) = (status, output, verdict, None);
    }

    pub fn ended(&mut self, position: usize, run: &Run) {
        let step = &self.workflow.steps[position];
        // What was blocked or cancelled waits for the owner, and may have been done in part.
        let (status, went_wrong) = match run.outcome {
            Outcome::Done => (Status::Done, false),
            Outcome::Cancelled => (Status::Cancelled, false),
            outcome => (Status::Failed, outcome != Outcome::Blocked),
        };
        if went_wrong && self.states[position].tries <= step.retries {
            self.ready.insert(position);
            return;
        }
        self.record(position, status, run.summary.clone(), run.verdict.clone());
        if let Some(back) = step.back.as_ref().filter(|_| status == Status::Done || went_wrong) {
            let cause = match self.holds(&back.when) {
                Ok(false) => return self.settle(position),
                Ok(true) if self.states[position].sent_back < back.times => return self.send_back(position),
                Ok(true) => format!("the work was still not good after {} rounds: {}", back.times + 1, run.summary),
                Err(cause) => cause,
            };
            self.record(position, Status::Failed, cause, run.verdict.clone());
        }
        self.settle(position);
    }

    fn settle(&mut self, position: usize) {
        let (step, status) = (&self.workflow.steps[position], self.states[position].status);
        let stops = status == Status::Cancelled || status == Status::Failed && !step.optional;
        self.states[position].stopped_by = stops.then_some(position).or(self.stopper(step));
        for &later in &step.links.frees {
            self.states[later].waits -= 1;
            self.ready.extend((self.states[later].waits == 0).then_some(later));
        }
    }

    /// The round's steps keep what they gave, for the earlier ones to read.
    fn send_back(&mut self, judge: usize) {
        let steps = &self.workflow.steps;
        self.states[judge].sent_back += 1;
        for &step in &steps[judge].links.round {
            (self.states[step].status, self.states[step].tries) = (Status::Pending, 0);
            steps[step].links.frees.iter().filter(|_| step != judge).for_each(|&later| self.states[later].waits += 1);
        }
        self.ready.extend(steps[judge].links.round.first());
    }

    pub fn output(&self) -> &str {
        self.states.iter().rfind(|state| state.status == Status::Done).map_or("", |state| &state.output)
    }

    /// The first few steps that make the workflow fail, if any do.
    pub fn failure(&self) -> Option<String> {
        let all = self.workflow.steps.iter().zip(&self.states).enumerate();
        let failed = all.filter(|(position, (_, state))| state.stopped_by == Some(*position)).map(|(_, it)| it);
        let told =
            |(step, state): (&Step, &State)| format!("{} {}: {}", step.name, state.status, preview(&state.output, 600));
        Some(failed.take(5).map(told).collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::effect::{Snapshot, hash};
    use crate::protocol::run::Order;

    const STEPS: usize = 7;

    /// Each job's input, and how each step stands at the end, if `picks` decide which job under way ends next.
    fn go_through(workflow: &Workflow, picks: &[usize]) -> (BTreeMap<String, Value>, Vec<Status>) {
        let launch =
            Launch { name: String::new(), file: String::new(), source: Snapshot::default(), values: [].into() };
        let (mut course, mut inputs) = (Course::new(workflow, &launch, "", 1), BTreeMap::new());
        let (mut under_way, mut picks) = (Vec::new(), picks.iter().cycle());
        loop {
            under_way.extend(std::iter::from_fn(|| course.next_job()));
            if under_way.is_empty() {
                return (inputs, course.states.iter().map(|state| state.status).collect());
            }
            let job = under_way.swap_remove(picks.next().unwrap() % under_way.len());
            let summary = hash(format!("{}{}", job.key, job.input));
            let outcome = if summary.starts_with(['0', '1']) { Outcome::Failed } else { Outcome::Done };
            let (order, started) = (Order::default(), Default::default());
            let run =
                Run { id: 2, order, outcome, summary, wait: None, tokens: 0, started, ended: None, verdict: None };
            course.ended(job.step, &run);
            assert!(inputs.insert(job.key, job.input).is_none());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_workflow_comes_to_the_same_end_in_whatever_order_its_branches_do(
            shapes in vec((vec(any::<bool>(), STEPS), 0..2 * STEPS), STEPS),
            picks in vec(0..STEPS, 1..20),
        ) {
            let step = |(number, (edges, back)): (usize, &(Vec<bool>, usize))| {
                let after: Vec<_> = (0..number).filter(|&earlier| edges[earlier]).map(|it| format!("s{it}")).collect();
                let prompt: String = after.iter().map(|name| format!("{{{{ {name}.output }}}}")).collect();
                let mut step = json!({ "prompt": format!("Do {prompt}"), "after": after, "retries": number % 2 });
                if let Some(to) = after.get(*back / 2) {
                    step["back"] = json!({ "to": to, "when": format!("s{number}.output > '7'") });
                }
                (format!("s{number}"), step)
            };
            let steps: Value = shapes.iter().enumerate().map(step).collect();
            let (workflow, faults) = Workflow::parse(&json!({ "steps": steps }).to_string());
            prop_assume!(faults.is_empty());
            let end = go_through(&workflow, &picks);
            prop_assert!(!end.1.contains(&Status::Pending));
            prop_assert_eq!(end, go_through(&workflow, &[0]));
        }
    }
}
