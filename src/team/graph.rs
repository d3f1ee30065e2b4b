//! The order of a workflow's steps: its edges, its cycles, and what is done again when work is sent back.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Visitable, Walker};

use super::fields::Fault;
use super::workflow::Step;
use crate::protocol::text::preview;
use crate::skills::hint;

const MOST_LOOPS: usize = 100;
/// Each is compared with every step's name.
const MOST_HINTS: usize = 10;

/// An edge is true if the later step works on from the earlier, and false if it only waits for it.
type Graph = DiGraph<(), bool>;

/// For each step, the set of those that are over before it starts.
pub type Ancestors = Vec<<Graph as Visitable>::Map>;

/// By positions in the order of work.
#[derive(Debug, Default)]
pub struct Links {
    /// The steps that it works on from.
    pub sources: Vec<usize>,
    /// Those that wait for it.
    pub frees: Vec<usize>,
    /// What is done again if it sends the work back: from the step that gets it up to itself.
    pub round: Vec<usize>,
}

pub fn arrange(steps: Vec<Step>) -> Result<(Vec<Step>, Ancestors), Vec<Fault>> {
    let (mut graph, targets) = link(&steps)?;
    let (mut order, mut rounds) = (sort(&graph).ok_or_else(|| vec![cycle(&graph, &steps)])?, HashMap::new());
    for (judge, to) in order.clone().into_iter().filter_map(|judge| Some((judge, *targets.get(&judge)?))) {
        let (name, target) = (&steps[judge.index()].name, &steps[to.index()].name);
        let refuse = |message| vec![Fault::in_step(name, "back", message)];
        if rounds.len() == MOST_LOOPS {
            return Err(refuse(format!("At most {MOST_LOOPS} steps of a workflow may send work back.")));
        }
        let round = close_round(&mut graph, to, judge).ok_or_else(|| {
            refuse(format!("\"{target}\" does not come before \"{name}\", so work cannot go back to it."))
        })?;
        rounds.insert(judge, round);
        order = sort(&graph).ok_or_else(|| {
            refuse(format!(
                "\"{name}\" and a step beside it both send the same work back. Join them in one step that decides."
            ))
        })?;
    }
    let position: HashMap<_, _> = order.iter().copied().zip(0..).collect();
    let (mut ancestors, mut placed): (Ancestors, Vec<_>) = (Vec::new(), Vec::new());
    for &node in &order {
        let mut before = graph.visit_map();
        for earlier in graph.neighbors_directed(node, Incoming).map(|earlier| position[&earlier]) {
            before.insert(earlier);
            before.union_with(&ancestors[earlier]);
        }
        ancestors.push(before);
    }
    for (node, mut step) in graph.node_indices().zip(steps) {
        let sorted = |nodes: Vec<NodeIndex>| {
            let mut all: Vec<usize> = nodes.iter().map(|node| position[node]).collect();
            all.sort_unstable();
            all
        };
        let is_source = |earlier: &NodeIndex| graph.find_edge(*earlier, node).is_some_and(|edge| graph[edge]);
        step.links = Links {
            sources: sorted(graph.neighbors_directed(node, Incoming).filter(is_source).collect()),
            frees: sorted(graph.neighbors(node).collect()),
            round: sorted(rounds.remove(&node).unwrap_or_default()),
        };
        placed.push((position[&node], step));
    }
    placed.sort_by_key(|(position, _)| *position);
    Ok((placed.into_iter().map(|(_, step)| step).collect(), ancestors))
}

/// The graph of `next` and `after`, and where each step's `back` leads.
fn link(steps: &[Step]) -> Result<(Graph, HashMap<NodeIndex, NodeIndex>), Vec<Fault>> {
    let (mut graph, mut targets, mut faults) = (Graph::new(), HashMap::new(), Vec::new());
    let nodes: HashMap<_, _> = steps.iter().map(|step| (step.name.as_str(), graph.add_node(()))).collect();
    let mut edges = HashSet::new();
    for step in steps {
        let (own, back) = (nodes[step.name.as_str()], step.back.as_ref().map(|back| ("back", &back.to)));
        let (next, after) =
            (step.next.iter().map(|name| ("next", name)), step.after.iter().map(|name| ("after", name)));
        for (key, name) in next.chain(after).chain(back) {
            match (nodes.get(name.as_str()), key) {
                (Some(&other), "back") => _ = targets.insert(own, other),
                (Some(&other), _) => {
                    let (from, to) = if key == "next" { (own, other) } else { (other, own) };
                    _ = edges.insert((from, to)).then(|| graph.add_edge(from, to, true));
                }
                (None, _) => {
                    let hint = hint(
                        name,
                        nodes.keys().copied().take_while(|_| faults.len() < MOST_HINTS).filter(|it| *it != step.name),
                    );
                    let message = format!("There is no step \"{}\".{hint}", preview(name, 60));
                    faults.push(Fault { word: name.clone(), ..Fault::in_step(&step.name, key, message) });
                }
            }
        }
    }
    if faults.is_empty() { Ok((graph, targets)) } else { Err(faults) }
}

/// As near to the file's order as the edges allow. None if there is a cycle.
fn sort(graph: &Graph) -> Option<Vec<NodeIndex>> {
    let mut waits: Vec<_> = graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
    let (mut ready, mut order): (BinaryHeap<_>, _) = (graph.externals(Incoming).map(Reverse).collect(), Vec::new());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for later in graph.neighbors_directed(node, Outgoing) {
            waits[later.index()] -= 1;
            ready.extend((waits[later.index()] == 0).then_some(Reverse(later)));
        }
    }
    (order.len() == graph.node_count()).then_some(order)
}

fn cycle(graph: &Graph, steps: &[Step]) -> Fault {
    let is_knot = |nodes: &Vec<NodeIndex>| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
    let knot: HashSet<_> = kosaraju_scc(graph).into_iter().find(is_knot).into_iter().flatten().collect();
    let (mut walked, mut seen, mut at) = (Vec::new(), HashSet::new(), knot.iter().copied().min());
    while let Some(node) = at.filter(|node| seen.insert(*node)) {
        walked.push(node);
        at = graph.neighbors(node).filter(|next| knot.contains(next)).min();
    }
    let ring = walked.iter().skip_while(|node| Some(**node) != at).chain(&at);
    let names: Vec<_> = ring.map(|node| steps[node.index()].name.as_str()).collect();
    let message = format!(
        "The steps go round in a cycle: {}. To do work again, give the later step \"back\" instead.",
        preview(&names.join(" → "), 400)
    );
    Fault::in_step(names.iter().rev().nth(1).unwrap_or(&""), "next", message)
}

/// The steps between the two. Whatever else builds on one of them now waits for the judge too, so that nothing starts
/// from work that may yet be sent back.
fn close_round(graph: &mut Graph, to: NodeIndex, judge: NodeIndex) -> Option<Vec<NodeIndex>> {
    let before: HashSet<_> = Dfs::new(Reversed(&*graph), judge).iter(Reversed(&*graph)).collect();
    let round: Vec<_> = Dfs::new(&*graph, to).iter(&*graph).filter(|node| before.contains(node)).collect();
    let beside = round.iter().flat_map(|node| graph.neighbors(*node)).filter(|node| !before.contains(node));
    let mut beside: HashSet<_> = beside.collect();
    graph.neighbors(judge).for_each(|node| _ = beside.remove(&node));
    beside.into_iter().for_each(|node| _ = graph.add_edge(judge, node, false));
    before.contains(&to).then_some(round)
}
