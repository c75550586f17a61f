//! The subset construction, with labels compared as text and some of them hidden.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Draft, Edge, Graph, Label, Limits, minimise};
use crate::Result;
use crate::protocol::Kind;

/// Sets of states, numbered in the order in which they were first seen.
#[derive(Default)]
pub(super) struct Subsets {
    sets: Vec<Rc<[u32]>>,
    ids: FxHashMap<Rc<[u32]>, u32>,
    /// The sizes of all sets, summed.
    pub members: usize,
}

impl Subsets {
    pub fn id(&mut self, states: &mut Vec<u32>) -> u32 {
        states.sort_unstable();
        states.dedup();
        if let Some(&id) = self.ids.get(states.as_slice()) {
            return id;
        }
        let (set, id) = (Rc::<[u32]>::from(states.as_slice()), self.sets.len() as u32);
        self.members += set.len();
        self.sets.push(set.clone());
        self.ids.insert(set, id);
        id
    }

    pub fn get(&self, id: usize) -> Option<Rc<[u32]>> {
        self.sets.get(id).cloned()
    }
}

/// A deterministic machine with the same runs and the same places to stop.
pub fn determinise(graph: &Graph, limits: Limits) -> Result<Graph> {
    project(graph, limits, |_| true)
}

/// The least machine for what one role does, and the closing of the channels that it takes from.
pub fn view(graph: &Graph, role: &str, limits: Limits) -> Result<Graph> {
    let visible = |label: &Label| {
        let incoming = label.channel().is_some_and(|(_, to)| to == role);
        label.has_actor(role) || (incoming && label.kind() == Some(Kind::Close))
    };
    minimise(&project(graph, limits, visible)?, limits)
}

fn project(graph: &Graph, limits: Limits, visible: impl Fn(&Label) -> bool) -> Result<Graph> {
    let mut draft = Draft::new(limits);
    let labels = graph.labels().iter();
    let renamed: Vec<Option<u32>> = labels.map(|l| visible(l).then(|| draft.label(l))).collect();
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
    while let Some(set) = subsets.get(draft.states()) {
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
            limits.admit(0, subsets.members)?;
        }
        draft.push(set.iter().any(|&state| graph.accepting(state)), &mut edges)?;
    }
    Ok(draft.finish())
}
