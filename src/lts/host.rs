//! Describes machines and their states to a host, in forms that serialise to JSON.

use serde::Serialize;

use super::{Graph, Label};
use crate::protocol::{Lazy, SortId, StateId, StateSpace};

/// A label, with its sort's id if it came straight from a protocol.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Action {
    #[serde(flatten)]
    label: Label,
    #[serde(skip_serializing_if = "Option::is_none")]
    sort_id: Option<SortId>,
}

#[derive(Serialize)]
pub struct Summary {
    start: u32,
    states: u32,
    transitions: usize,
    labels: Vec<Action>,
}

impl Summary {
    pub fn of(graph: &Graph) -> Self {
        let action = |(label, id): (&Label, u32)| Action {
            label: label.clone(),
            sort_id: graph.sort(id),
        };
        Self {
            start: graph.start(),
            states: graph.states(),
            transitions: graph.all_edges().len(),
            labels: graph.labels().iter().zip(0..).map(action).collect(),
        }
    }
}

/// One state: whether it accepts, and each action with the state that it leads to.
#[derive(Serialize)]
pub struct State {
    accepting: bool,
    moves: Vec<(Action, u32)>,
}

impl State {
    pub fn of_graph(graph: &Graph, state: u32) -> crate::Result<Self> {
        known(state, graph.states() as usize)?;
        let action = |id| Action {
            label: graph.label(id).clone(),
            sort_id: graph.sort(id),
        };
        Ok(Self {
            accepting: graph.accepting(state),
            moves: Vec::from_iter(graph.edges(state).iter().map(|e| (action(e.label), e.to))),
        })
    }

    /// Describes one state of a protocol without building the whole machine. The start is state 0.
    pub fn of_space(space: &mut StateSpace, state: u32) -> Lazy<Self> {
        space.start()?;
        known(state, space.len())?;
        let accepting = space.accepting(StateId(state))?;
        let moves = space.moves(StateId(state))?.into_iter().map(|(step, to)| {
            let (label, sort_id) = Label::of(space.protocol(), step);
            (Action { label, sort_id }, to.0)
        });
        let moves = moves.collect();
        Ok(Self { accepting, moves })
    }
}

/// A whole machine as numbers, which a host reads much faster than JSON: how many states accept,
/// those states, and then each transition as its source, its label's id and its target.
pub fn numbers(graph: &Graph) -> Vec<i32> {
    let states = 0..graph.states();
    let accepting: Vec<_> = states.clone().filter(|&it| graph.accepting(it)).collect();
    let leaving = |from| (graph.edges(from).iter()).flat_map(move |it| [from, it.label, it.to]);
    let all = [accepting.len() as u32].into_iter().chain(accepting);
    all.chain(states.flat_map(leaving))
        .map(|it| it as i32)
        .collect()
}

fn known(state: u32, states: usize) -> crate::Result<()> {
    if state as usize >= states {
        return Err(crate::Error::invalid(format!("There is no state {state}.")));
    }
    Ok(())
}
