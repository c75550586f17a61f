//! A protocol's states under numbers that stay valid, for tools that explore all of them.
//!
//! A [`StateSpace`] gives two views. Its *states* keep the protocol's nondeterminism, as lint and
//! the diagrams want: `a; b | a; c` has two moves on `a`. Its *sets* of states are deterministic,
//! and are what a monitor tracks: `a` leads to the one set `{b, c}`. The checker uses those.
//! Neither view tells bound payloads apart.

mod barriers;
mod commute;
mod growth;
mod in_flight;
pub mod parts;
mod product;
pub mod rounds;
mod successors;

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::action::{Action, Move, SortId};
use super::derive::{self, Extent, reach};
use super::limits::{self, MAX_ALTERNATIVES};
use super::request::Lazy;
use super::store::{Mode, Protocol, Store, Terms};
use super::term::{Flags, Term};
use super::walk::{self, rewrite::assign_slot};
use crate::{Error, Result};
use barriers::Barriers;
use commute::Commutation;
use in_flight::split_by_bound;
use product::Products;
use successors::{successors, with_head_opened};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StateId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SetId(pub u32);

pub struct StateSpace {
    protocol: Arc<Protocol>,
    states: Numbering,
    sets: Numbering,
    in_flight: Option<usize>,
    commutation: Commutation,
    barriers: Barriers,
    products: Products,
    held_back: Vec<Move>,
    work: usize,
    forgot_bindings: bool,
}

/// Dense ids for pinned terms.
#[derive(Default)]
struct Numbering {
    terms: IndexSet<Term, FxBuildHasher>,
}

impl Numbering {
    fn id(&mut self, store: &mut Store, term: Term) -> u32 {
        let (id, is_new) = self.terms.insert_full(term);
        if is_new {
            store.pin(term);
        }
        id as u32
    }

    fn term(&self, id: u32) -> Result<Term> {
        let term = self.terms.get_index(id as usize).copied();
        term.ok_or_else(|| Error::invalid(format!("No state has the id {id}.")))
    }

    fn start(&mut self, store: &mut Store, open: fn(&mut Store, Term) -> Lazy<Term>) -> Lazy<u32> {
        if store.is_service() {
            return Err(Error::invalid(
                "A protocol of version 2 can be monitored, but it has no state machine.",
            )
            .into());
        }
        if self.terms.is_empty() {
            let root = store.root;
            let root = walk::run(store, |walk| with_head_opened(walk, root))?;
            let root = open(store, root)?;
            self.id(store, root);
        }
        Ok(0)
    }
}

impl StateSpace {
    pub fn new(protocol: Arc<Protocol>) -> Self {
        Self {
            protocol,
            states: Numbering::default(),
            sets: Numbering::default(),
            in_flight: None,
            commutation: Commutation::default(),
            barriers: Barriers::default(),
            products: Products::default(),
            held_back: Vec::new(),
            work: 0,
            forgot_bindings: false,
        }
    }

    /// Leaves out of [`StateSpace::moves`] each enqueue under `causal` that would put more than
    /// `bound` messages on its channel.
    #[must_use]
    pub fn with_in_flight(mut self, bound: usize) -> Self {
        self.in_flight = Some(bound);
        self
    }

    pub fn protocol(&self) -> &Arc<Protocol> {
        &self.protocol
    }

    /// How many states have an id.
    pub fn len(&self) -> usize {
        self.states.terms.len()
    }

    pub fn is_empty(&self) -> bool {
        self.states.terms.is_empty()
    }

    /// What the last call of [`StateSpace::moves`] left out to stay within the bound.
    pub fn held_back(&self) -> &[Move] {
        &self.held_back
    }

    /// Roughly how many terms its moves and steps have visited or built.
    pub fn work(&self) -> usize {
        self.work
    }

    /// Whether a payload was bound. A monitor can then tell apart runs that this space cannot.
    pub fn forgot_bindings(&self) -> bool {
        self.forgot_bindings
    }

    pub fn start(&mut self) -> Lazy<StateId> {
        let store = &mut *self.protocol.lock();
        self.states.start(store, Products::opened).map(StateId)
    }

    /// Makes a new state space start in this state, and not at the start of its protocol.
    pub(crate) fn start_at(&mut self, state: impl FnOnce(&mut Store) -> Lazy<Term>) -> Lazy<()> {
        let store = &mut *self.protocol.lock();
        let term = state(store)?;
        self.states.id(store, term);
        Ok(())
    }

    pub fn accepting(&mut self, state: StateId) -> Lazy<bool> {
        derive::may_stop(&mut self.protocol.lock(), self.states.term(state.0)?)
    }

    /// The transitions of a state, sorted and with no repeats.
    pub fn moves(&mut self, state: StateId) -> Lazy<Vec<(Move, StateId)>> {
        let (term, bound) = (self.states.term(state.0)?, self.in_flight);
        let store = &mut *self.protocol.lock();
        store.check_size()?;
        let work_before = store.work;
        let mut number = |store: &mut Store, target| {
            let target = forget(store, target, &mut self.forgot_bindings)?;
            Ok(StateId(self.states.id(store, target)))
        };
        let mut moves = Vec::new();
        let mut rest = term;
        self.held_back.clear();
        // A bound on messages in flight concerns the parts together.
        let separable = bound.is_none() || !store.has(term, Flags::HAS_CAUSAL);
        if let Some((mut parts, tail)) = Products::split(store, term).filter(|_| separable) {
            let head = store.uncons(term).0;
            rest = if tail != Term::END && derive::may_stop(store, head)? {
                tail
            } else {
                Term::END
            };
            moves = self
                .products
                .moves(store, (&mut parts, tail), |store, target| {
                    let target = walk::run(store, |walk| with_head_opened(walk, target))?;
                    let target = Products::opened(store, target)?;
                    number(store, target)
                })?;
        }
        if rest != Term::END {
            let mut found = walk::run(store, |walk| successors(walk, rest))?;
            if let Some(bound) = bound.filter(|_| !separable) {
                let over;
                (found, over) = walk::run(store, |walk| split_by_bound(walk, &found, bound))?;
                self.held_back.extend(over.iter().map(|&(step, _)| step));
                self.held_back
                    .iter()
                    .for_each(|&step| store.keep_sort_of(step));
            }
            for (step, target) in found {
                store.keep_sort_of(step);
                let target = Products::opened(store, target)?;
                moves.push((step, number(store, target)?));
            }
        }
        self.work += store.work - work_before;
        store.evict_if_full();
        moves.sort_unstable();
        moves.dedup();
        Ok(moves)
    }

    pub fn start_set(&mut self) -> Lazy<SetId> {
        let store = &mut *self.protocol.lock();
        self.sets.start(store, |_, root| Ok(root)).map(SetId)
    }

    pub fn set_accepting(&mut self, set: SetId) -> Lazy<bool> {
        derive::may_stop(&mut self.protocol.lock(), self.sets.term(set.0)?)
    }

    /// The sorts that decide where an action leads, sorted. A sort that reads bound payloads is
    /// listed under another id for each further instance, since each may answer differently.
    pub fn sorts(&mut self, set: SetId, action: Action) -> Lazy<Vec<SortId>> {
        let store = &mut *self.protocol.lock();
        let edges = instances(store, self.sets.term(set.0)?, action, &mut self.work)?;
        let mut sorts: Vec<_> = edges.iter().filter_map(|&(sort, _)| sort).collect();
        sorts.sort_unstable();
        sorts.dedup();
        sorts.iter().for_each(|sort| store.keep_sort(sort.base()));
        Ok(sorts)
    }

    /// The set after an action whose payload is of just these sorts, or `None` if it is refused.
    pub fn step(&mut self, set: SetId, action: Action, matching: &[SortId]) -> Lazy<Option<SetId>> {
        let store = &mut *self.protocol.lock();
        store.check_size()?;
        let mut targets = Terms::new();
        for (sort, target) in instances(store, self.sets.term(set.0)?, action, &mut self.work)? {
            if sort.is_none_or(|sort| matching.contains(&sort)) {
                targets.push(forget(store, target, &mut self.forgot_bindings)?);
            }
        }
        if targets.is_empty() {
            return Ok(None);
        }
        if targets.len() > MAX_ALTERNATIVES {
            return Err(limits::alternatives().into());
        }
        let next = store.alt(&targets);
        let next = walk::run(store, |walk| with_head_opened(walk, next))?;
        let next = self.sets.id(store, next);
        store.evict_if_full();
        Ok(Some(SetId(next)))
    }

    pub fn expected(&mut self, set: SetId) -> Lazy<Vec<Move>> {
        let store = &mut *self.protocol.lock();
        let moves = derive::expected(store, self.sets.term(set.0)?)?;
        moves.iter().for_each(|&step| store.keep_sort_of(step));
        Ok(moves)
    }

    /// True only if, in every state, neither action enables or disables the other and both orders
    /// lead to the same runs.
    pub fn commute(&mut self, a: Action, b: Action) -> Lazy<bool> {
        let commutation = &mut self.commutation;
        let store = &mut *self.protocol.lock();
        walk::run(store, |walk| {
            Ok(commutation.holds(walk, a, b, false)? || self.barriers.commute(walk, a, b)?)
        })
    }

    /// True only if a run in which `b` comes right after `a` stays allowed when they are swapped.
    /// One may still disable the other, by deciding a choice under `causal`.
    pub fn swap(&mut self, a: Action, b: Action) -> Lazy<bool> {
        let commutation = &mut self.commutation;
        let store = &mut *self.protocol.lock();
        walk::run(store, |walk| commutation.holds(walk, a, b, true))
    }

    /// Every sort that each action has anywhere, unless the protocol is too large to tell.
    pub fn all_sorts(&mut self) -> Lazy<Option<Vec<(Action, SortId)>>> {
        let store = &mut *self.protocol.lock();
        let reach = walk::run(store, |walk| reach(walk, walk.store.root, Extent::Ever))?;
        Ok((!reach.cut_short).then_some(reach.sorts))
    }
}

impl Drop for StateSpace {
    fn drop(&mut self) {
        let store = &mut *self.protocol.lock();
        for &term in self.states.terms.iter().chain(&self.sets.terms) {
            store.unpin(term);
        }
        self.commutation.release(store);
        self.products.release(store);
        store.shrink();
    }
}

/// Puts every bound payload in the same slot.
fn forget(store: &mut Store, term: Term, forgot: &mut bool) -> Lazy<Term> {
    if !store.has(term, Flags::READS_FRESH) {
        return Ok(term);
    }
    *forgot = true;
    assign_slot(store, term, 0)
}

fn instances(
    store: &mut Store,
    set: Term,
    action: Action,
    work: &mut usize,
) -> Lazy<Vec<(Option<SortId>, Term)>> {
    const MAX_INSTANCES: u32 = 1 << (31 - SortId::BITS);
    let (work_before, bytes_before) = (store.work, store.bytes);
    let derived = derive::by_action(store, set, action, Mode::Strict)?;
    *work += 1 + store.work - work_before + store.bytes.saturating_sub(bytes_before) / 16;
    let (mut found, mut previous, mut instance) = (Vec::new(), None, 0);
    for edge in store.edges(derived) {
        let again = edge.guard.env != Term::NONE && previous == Some(edge.guard.sort);
        instance = if again { instance + 1 } else { 0 };
        previous = Some(edge.guard.sort);
        if instance == MAX_INSTANCES {
            return Err(limits::instances(MAX_INSTANCES).into());
        }
        let numbered = |sort: SortId| SortId(sort.0 | instance << SortId::BITS);
        found.push((edge.guard.sort.map(numbered), edge.to));
    }
    Ok(found)
}
