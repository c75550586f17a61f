//! Builds the whole state machine of a protocol, and turns a machine back into a protocol.
//!
//! Building can pause to ask the host for the body of a call, or to let the host cancel it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::product::{Change, Product, Products, State};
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
/// A machine that has taken this much work is examined for a growing recursion. That is repeated
/// each time the work has grown by the factor, and may take the same fraction of it.
const WORK_BEFORE_GROWTH_CHECK: usize = 100_000;
const GROWTH_CHECK_FACTOR: usize = 8;

/// Where a move leads.
#[derive(Clone, Copy)]
enum Target {
    Whole(StateId),
    Change(Change),
}

/// The working memory for one state's moves.
#[derive(Default)]
struct Scratch {
    changes: Vec<(Move, Change)>,
    targets: Vec<Option<u32>>,
    /// The moves whose label or target may still lack a number.
    unnumbered: Vec<(Move, Target)>,
    edges: Vec<Edge>,
}

/// Builds a protocol's machine breadth first. It keeps the protocol's nondeterminism.
pub struct Builder {
    space: StateSpace,
    /// Whether the host set a bound on the messages in flight.
    bounded: bool,
    limits: Limits,
    writer: GraphWriter,
    /// The states that have a number but have not been written yet, in order.
    pending: VecDeque<State>,
    /// How many states have a number.
    numbered: u32,
    products: Products,
    /// The graph state for each protocol state, or [`UNSEEN`].
    numbers: Vec<u32>,
    labels: FxHashMap<Move, u32>,
    host_work: usize,
    next_growth_check: usize,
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
            pending: VecDeque::new(),
            numbered: 0,
            products: Products::default(),
            numbers: Vec::new(),
            labels: FxHashMap::default(),
            host_work: 0,
            next_growth_check: WORK_BEFORE_GROWTH_CHECK,
        })
    }

    /// A builder for the runs that a monitor still allows.
    pub fn remainder(monitor: &Monitor, bounds: Bounds) -> Result<Self> {
        let mut builder = Self::new(monitor.protocol().clone(), bounds)?;
        monitor.start_space(&mut builder.space)?;
        Ok(builder)
    }

    pub fn max_states(&self) -> usize {
        self.limits.states()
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
        if self.numbered == 0 {
            let start = self.space.start()?;
            self.number_whole(start)?;
        }
        let mut scratch = Scratch::default();
        for _ in 0..states {
            let Some(state) = self.pending.pop_front() else {
                return Ok(Some(self.finish()));
            };
            if let Err(halt) = self.write(&state, &mut scratch) {
                self.pending.push_front(state);
                return Err(halt);
            }
            self.limits.check_work(self.work() + self.host_work)?;
            self.check_growth()?;
        }
        Ok(None)
    }

    fn write(&mut self, state: &State, scratch: &mut Scratch) -> Lazy<()> {
        // The part of the state that the protocol steps itself.
        let whole = match state {
            &State::Whole(state) => Some(state),
            State::Product(product) => self.add_changes(product, scratch)?,
        };
        let (mut accepting, mut held_back) = (false, Vec::new());
        if let Some(whole) = whole {
            accepting = self.space.accepting(whole)?;
            for (step, to) in self.space.moves(whole)? {
                scratch.unnumbered.push((step, Target::Whole(to)));
            }
            held_back = self.space.held_back().to_vec();
        }
        // States and labels are numbered in the order of the moves, whichever part makes them.
        scratch.unnumbered.sort_by_key(|&(step, _)| step);
        for (step, target) in scratch.unnumbered.drain(..) {
            let to = match (target, state) {
                (Target::Whole(to), _) => self.number_whole(to)?,
                (Target::Change(change), State::Product(it)) => self.number_after(it, change)?,
                (Target::Change(_), State::Whole(_)) => unreachable!("only products have parts"),
            };
            let label = self.label(step);
            scratch.edges.push(Edge { label, to });
        }
        for step in held_back {
            if !self.bounded {
                return Err(endless_queue(&self.space.protocol().label(step)).into());
            }
            let label = self.label(step);
            self.writer.hold_back(label);
        }
        Ok(self.writer.push(accepting, &mut scratch.edges)?)
    }

    /// Adds the moves of a product's parts. Returns its tail if that may start here.
    fn add_changes(&mut self, product: &Product, scratch: &mut Scratch) -> Lazy<Option<StateId>> {
        let changes = &mut scratch.changes;
        let tail = self.products.moves(&mut self.space, product, changes)?;
        // In a loop of their own, the lookups wait for memory together.
        let number = |(_, change): &(Move, Change)| self.products.number(change.fingerprint);
        scratch.targets.extend(changes.iter().map(number));
        for ((step, change), to) in changes.drain(..).zip(scratch.targets.drain(..)) {
            match self.labels.get(&step).zip(to) {
                Some((&label, to)) => scratch.edges.push(Edge { label, to }),
                None => scratch.unnumbered.push((step, Target::Change(change))),
            }
        }
        Ok(tail)
    }

    fn work(&self) -> usize {
        self.space.work() + self.products.work
    }

    fn check_growth(&mut self) -> Result<()> {
        let work = self.work();
        if self.bounded || work < self.next_growth_check {
            return Ok(());
        }
        self.next_growth_check = work * GROWTH_CHECK_FACTOR;
        if self.space.grows_for_ever(work / GROWTH_CHECK_FACTOR) {
            return Err(growing_recursion(self.max_states()));
        }
        Ok(())
    }

    fn finish(&mut self) -> Graph {
        self.numbered = 0;
        self.numbers.clear();
        self.labels.clear();
        self.products = Products::default();
        std::mem::replace(&mut self.writer, GraphWriter::new(self.limits)).finish()
    }

    fn number_whole(&mut self, state: StateId) -> Result<u32> {
        let index = state.0 as usize;
        if index >= self.numbers.len() {
            self.numbers.resize(index + 1, UNSEEN);
        }
        if self.numbers[index] == UNSEEN {
            self.numbers[index] = match self.space.split(state)? {
                Some((parts, tail)) => {
                    let product = self.products.product(&parts, tail);
                    let known = self.products.number(product.fingerprint);
                    known.unwrap_or_else(|| self.add(State::Product(product)))
                }
                None => self.add(State::Whole(state)),
            };
        }
        Ok(self.numbers[index])
    }

    fn number_after(&mut self, product: &Product, change: Change) -> Lazy<u32> {
        if let Some(known) = self.products.number(change.fingerprint) {
            return Ok(known);
        }
        match self.products.after(&mut self.space, product, change)? {
            State::Whole(state) => {
                let number = self.number_whole(state)?;
                self.products.set_number(change.fingerprint, number);
                Ok(number)
            }
            next => Ok(self.add(next)),
        }
    }

    fn add(&mut self, state: State) -> u32 {
        if let State::Product(product) = &state {
            self.products.set_number(product.fingerprint, self.numbered);
        }
        self.pending.push_back(state);
        self.numbered += 1;
        self.numbered - 1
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

fn growing_recursion(max_states: usize) -> Error {
    Error::limit(format!(
        "The state machine has more than {max_states} states, and is unbounded whatever max-states \
         is: each round of a recursion leaves more to do. Bound the recursion, or recur in tail \
         position and outside par."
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
