//! Makes a machine deterministic by the subset construction.
//!
//! Each new state stands for the set of old states that one run can reach. Labels are compared as
//! text. Hiding some labels first gives a *view*: the protocol as one role sees it.

use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::{Edge, Graph, GraphWriter, Label, Limits, minimise};
use crate::Result;
use crate::protocol::Kind;

/// Sets of states, numbered in the order in which they were first seen.
#[derive(Default)]
pub(super) struct Subsets {
    sets: IndexSet<Rc<[u32]>, FxBuildHasher>,
    /// The total size of all sets.
    pub members: usize,
}

impl Subsets {
    pub fn id(&mut self, states: &mut Vec<u32>) -> u32 {
        states.sort_unstable();
        states.dedup();
        let id = self.sets.get_index_of(states.as_slice());
        id.unwrap_or_else(|| {
            self.members += states.len();
            self.sets.insert_full(Rc::from(states.as_slice())).0
        }) as u32
    }

    pub fn get(&self, id: usize) -> Option<Rc<[u32]>> {
        self.sets.get_index(id).cloned()
    }
}

/// A deterministic machine with the same runs and the same places to stop.
pub fn determinise(graph: &Graph, limits: Limits) -> Result<Graph> {
    project(graph, limits, |_| true)
}

/// The smallest machine for one role's actions, and for the closes of the channels that it reads.
pub fn view(graph: &Graph, role: &str, limits: Limits) -> Result<Graph> {
    let visible = |label: &Label| {
        let incoming = label.channel().is_some_and(|(_, to)| to == role);
        label.has_actor(role) || (incoming && label.kind() == Some(Kind::Close))
    };
    minimise(&project(graph, limits, visible)?, limits)
}

/// A deterministic machine for the visible labels. The others count as empty moves.
fn project(graph: &Graph, limits: Limits, visible: impl Fn(&Label) -> bool) -> Result<Graph> {
    let mut writer = GraphWriter::new(limits);
    let labels = graph.labels().iter();
    let renamed: Vec<Option<u32>> = labels
        .map(|l| visible(l).then(|| writer.label(l)))
        .collect();
    let hides = renamed.contains(&None);
    let mut in_set = vec![false; graph.states() as usize];
    let mut follow_hidden = |states: &mut Vec<u32>| {
        if !hides {
            return;
        }
        states
            .iter()
            .for_each(|&state| in_set[state as usize] = true);
        let mut next = 0;
        while let Some(&state) = states.get(next) {
            next += 1;
            for edge in graph.edges(state) {
                let hidden = renamed[edge.label as usize].is_none();
                if hidden && !std::mem::replace(&mut in_set[edge.to as usize], true) {
                    states.push(edge.to);
                }
            }
        }
        states
            .iter()
            .for_each(|&state| in_set[state as usize] = false);
    };

    let mut subsets = Subsets::default();
    let mut targets = vec![graph.start()];
    follow_hidden(&mut targets);
    subsets.id(&mut targets);
    let (mut moves, mut edges) = (Vec::new(), Vec::new());
    while let Some(set) = subsets.get(writer.states()) {
        moves.clear();
        let leaving = set.iter().flat_map(|&state| graph.edges(state));
        moves.extend(leaving.filter_map(|edge| Some((renamed[edge.label as usize]?, edge.to))));
        moves.sort_unstable();
        for alike in moves.chunk_by(|a, b| a.0 == b.0) {
            targets.clear();
            targets.extend(alike.iter().map(|&(_, to)| to));
            follow_hidden(&mut targets);
            let (label, to) = (alike[0].0, subsets.id(&mut targets));
            edges.push(Edge { label, to });
            limits.check_size(0, subsets.members)?;
        }
        writer.push(set.iter().any(|&state| graph.accepting(state)), &mut edges)?;
    }
    Ok(writer.finish())
}
