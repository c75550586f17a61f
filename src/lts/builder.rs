//! Builds the whole state machine of a protocol, and turns a machine back into a protocol.
//!
//! Building can pause to ask the host for the body of a call, or to let the host cancel it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Edge, Graph, GraphWriter, Label, Limits};
use crate::monitor::Monitor;
use crate::protocol::{self, Halt, Lazy, Move, Protocol, StateId, StateSpace, Wanted};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Bounds {
    /// Past this many states, building fails.
    pub max_states: Option<usize>,
    /// Under `causal`, runs with more messages than this in a channel are left out.
    pub in_flight: Option<usize>,
}

impl Bounds {
    pub fn limits(self) -> Result<Limits> {
        Limits::new(self.max_states)
    }

    pub fn space(self, protocol: Arc<Protocol>) -> Result<StateSpace> {
        match self.in_flight {
            None => Ok(StateSpace::new(protocol)),
            Some(0) => Err(Error::invalid("in-flight must be at least 1.")),
            Some(bound) => Ok(StateSpace::new(protocol).with_in_flight(bound)),
        }
    }
}

/// If no bound is given, a channel that holds more messages than this is taken to be unbounded.
const MAX_IN_FLIGHT: usize = 1000;
const UNSEEN: u32 = u32::MAX;
/// What it costs a host to read one action of a history, in the steps of [`StateSpace::work`].
const HOST_COST: usize = 10;

/// Builds a protocol's machine breadth first. It keeps the protocol's nondeterminism.
pub struct Builder {
    space: StateSpace,
    /// Whether the host set a bound on the messages in flight.
    bounded: bool,
    limits: Limits,
    writer: GraphWriter,
    /// The protocol state for each state of the graph.
    states: Vec<StateId>,
    /// The graph state for each protocol state, or [`UNSEEN`].
    numbers: Vec<u32>,
    labels: FxHashMap<Move, u32>,
    host_work: usize,
}

impl Builder {
    pub fn new(protocol: Arc<Protocol>, bounds: Bounds) -> Result<Self> {
        let limits = bounds.limits()?;
        Ok(Self {
            space: Bounds {
                in_flight: bounds.in_flight.or(Some(MAX_IN_FLIGHT)),
                ..bounds
            }
            .space(protocol)?,
            bounded: bounds.in_flight.is_some(),
            limits,
            writer: GraphWriter::new(limits),
            states: Vec::new(),
            numbers: Vec::new(),
            labels: FxHashMap::default(),
            host_work: 0,
        })
    }

    /// A builder for the runs that a monitor still allows.
    pub fn remainder(monitor: &Monitor, bounds: Bounds) -> Result<Self> {
        let mut builder = Self::new(monitor.protocol().clone(), bounds)?;
        monitor.start_space(&mut builder.space)?;
        Ok(builder)
    }

    /// Builds the rest of the machine. If this returns a request, answer it and call this again.
    pub fn run(&mut self) -> Lazy<Graph> {
        loop {
            if let Some(graph) = self.advance(usize::MAX)? {
                return Ok(graph);
            }
        }
    }

    /// Like [`Builder::run`], but returns `None` after this many states, so that a host can cancel.
    pub fn advance(&mut self, states: usize) -> Lazy<Option<Graph>> {
        let result = self.expand(states);
        if let Err(Halt::Expand(request)) = &result {
            let history = |call: &Wanted| call.history.as_ref().map_or(0, Vec::len);
            self.host_work += request.calls.iter().map(history).sum::<usize>() * HOST_COST;
        }
        result
    }

    fn expand(&mut self, states: usize) -> Lazy<Option<Graph>> {
        if self.states.is_empty() {
            let start = self.space.start()?;
            self.number(start);
        }
        let mut edges = Vec::new();
        for _ in 0..states {
            let Some(&state) = self.states.get(self.writer.states()) else {
                return Ok(Some(self.finish()));
            };
            let accepting = self.space.accepting(state)?;
            for (step, to) in self.space.moves(state)? {
                let (label, to) = (self.label(step), self.number(to));
                edges.push(Edge { label, to });
            }
            for step in self.space.held_back().to_vec() {
                if !self.bounded {
                    return Err(endless_queue(&self.space.protocol().label(step)).into());
                }
                let label = self.label(step);
                self.writer.hold_back(label);
            }
            self.writer.push(accepting, &mut edges)?;
            self.limits.check_work(self.space.work() + self.host_work)?;
        }
        Ok(None)
    }

    fn finish(&mut self) -> Graph {
        self.states.clear();
        self.numbers.clear();
        self.labels.clear();
        std::mem::replace(&mut self.writer, GraphWriter::new(self.limits)).finish()
    }

    fn number(&mut self, state: StateId) -> u32 {
        let index = state.0 as usize;
        if index >= self.numbers.len() {
            self.numbers.resize(index + 1, UNSEEN);
        }
        if self.numbers[index] == UNSEEN {
            self.numbers[index] = self.states.len() as u32;
            self.states.push(state);
        }
        self.numbers[index]
    }

    fn label(&mut self, step: Move) -> u32 {
        *self.labels.entry(step).or_insert_with(|| {
            let (label, sort) = Label::of(self.space.protocol(), step);
            self.writer.distinct_label(label, sort)
        })
    }
}

fn endless_queue(label: &str) -> Error {
    Error::limit(format!(
        "Under causal, {label} can put more than {MAX_IN_FLIGHT} messages in flight, so the state \
         machine may be unbounded. Set in-flight to the size of the buffers, such as 2."
    ))
}

impl Graph {
    /// A protocol with this machine, for monitoring. Every label must be an action or `★`.
    pub fn to_protocol(&self) -> Result<Arc<Protocol>> {
        let action = |label: &Label| match label.clone() {
            Label::Action {
                kind,
                sort,
                from,
                to,
            } => Ok(Some(protocol::Label {
                kind,
                from,
                to,
                sort,
            })),
            Label::Any => Ok(None),
            Label::Other(text) => Err(Error::invalid(format!(
                "The label \"{text:.80}\" is no action. Actions are ‽(sort,p,q), !(sort,p,q), \
                 ?(p,q), C(p,q) and ★."
            ))),
        };
        let mut edges = Vec::with_capacity(self.all_edges().len());
        for from in 0..self.states() {
            for edge in self.edges(from) {
                edges.push((
                    from as usize,
                    action(self.label(edge.label))?,
                    edge.to as usize,
                ));
            }
        }
        let accepting: Vec<bool> = (0..self.states()).map(|s| self.accepting(s)).collect();
        Protocol::from_graph(self.start() as usize, &accepting, &edges)
    }
}
