//! The states that one monitor's runs are in, and the moves that it has worked out from each.
//!
//! All that a step needs is copied here from the protocol's store, so a step that has been taken
//! before, by any run, takes no lock. What no run uses is dropped when the table has grown enough.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::events::{Expression, ROOT, RunId};
use crate::Error;
use crate::protocol::limits::{self, MAX_ALTERNATIVES};
use crate::protocol::service::{is_over, may_ever_take, survey, undecided};
use crate::protocol::{
    Action, Flags, Form, Guard, KEY, Kind, Lazy, Mode, Protocol, Store, Term, derive,
};

pub type StateId = u32;
pub type MovesId = u32;

/// The positions of the tests that an event has passed.
pub type Passed = Vec<u32>;

const SPARE_ENTRIES: usize = 4096;

/// Whose state it is. The number is the parity of that run's slots.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Level {
    Root = 0,
    Keyed = 1,
}

impl Level {
    pub fn of(run: RunId) -> Self {
        if run == ROOT { Self::Root } else { Self::Keyed }
    }
}

pub struct State {
    pub term: Term,
    pub level: Level,
    /// How many runs are in it.
    pub users: u32,
    pub may_stop: bool,
    /// Nothing more can happen, and the run may stop.
    pub is_over: bool,
    /// The run's own slots that it reads, sorted, and the first that it does not.
    pub slots: Vec<u32>,
    pub free_slot: u32,
    pub clocks: Vec<(u32, u64)>,
    pub groups: Vec<(u32, Vec<Action>)>,
    pub channels: Vec<Channel>,
    moves: SmallVec<[(Action, MovesId); 4]>,
}

/// The channel of a `via` that a state may use.
pub struct Channel {
    pub term: Term,
    pub expression: Expression,
    pub action: Action,
    /// Only dequeues are left on it.
    pub is_draining: bool,
}

/// The ways in which a state may take one action.
pub struct Moves {
    pub tests: Vec<Test>,
    pub known: Vec<(Passed, Transition)>,
}

/// What an event must satisfy to lead to `target`.
pub struct Test {
    pub guard: Guard,
    pub sort: Option<Expression>,
    /// The expression of the channel that the event must be on, or `NONE` for a shared one.
    pub channel: Term,
    pub lossy: bool,
    pub keyed: Option<Keyed>,
    pub target: Term,
}

/// The way into a `per-key`.
pub struct Keyed {
    pub key: Expression,
    pub group: Option<u32>,
    pub start: Term,
    /// The state of `start`, unless that depends on the key.
    pub start_state: Option<StateId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Transition {
    pub to: StateId,
    /// The slot that the step fills with its payload, its time or its group.
    pub slot: Option<u32>,
}

#[derive(Default)]
pub struct States {
    states: Vec<Option<State>>,
    vacant: Vec<StateId>,
    ids: FxHashMap<(Term, Level), StateId>,
    pub moves: Vec<Moves>,
    /// The terms that `moves` mentions.
    pinned: Vec<Term>,
    /// How many states were left by the last sweep.
    kept: usize,
    pub keeps_all: bool,
}

impl Index<StateId> for States {
    type Output = State;

    #[inline]
    fn index(&self, id: StateId) -> &State {
        let state = self.states[id as usize].as_ref();
        state.expect("a state in use is never swept")
    }
}

impl IndexMut<StateId> for States {
    #[inline]
    fn index_mut(&mut self, id: StateId) -> &mut State {
        let state = self.states[id as usize].as_mut();
        state.expect("a state in use is never swept")
    }
}

impl State {
    fn new(store: &mut Store, term: Term, level: Level) -> Lazy<Self> {
        let found = survey(store, term)?;
        let is_own = |slot: &u32| slot % 2 == level as u32 && *slot != KEY;
        let slots: Vec<u32> = store.slots(term).iter().copied().filter(is_own).collect();
        let mut candidates = (level as u32..).step_by(2);
        let free_slot = candidates.find(|slot| slots.binary_search(slot).is_err());
        let mut channels = Vec::new();
        let same_use = |a: &(Term, Action), b: &(Term, Action)| {
            (a.0, a.1.from, a.1.to) == (b.0, b.1.from, b.1.to)
        };
        for uses in found.channels.chunk_by(same_use) {
            let (term, action) = uses[0];
            let expression = Expression::new(store, store.expression_parts(term));
            let is_keyed = expression.slots.iter().any(|slot| slot % 2 == 1);
            if is_keyed == (level == Level::Keyed) {
                channels.push(Channel {
                    term,
                    expression,
                    action,
                    is_draining: uses.iter().all(|it| it.1.kind == Kind::Receive),
                });
            }
        }
        Ok(Self {
            term,
            level,
            users: 0,
            may_stop: derive::may_stop(store, term)?,
            is_over: level == Level::Keyed && is_over(store, term)?,
            slots,
            free_slot: free_slot.unwrap_or_default(),
            clocks: found.clocks,
            groups: found.groups,
            channels,
            moves: SmallVec::new(),
        })
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        self.channels.iter().map(|it| it.term).chain([self.term])
    }
}

impl States {
    pub fn intern(&mut self, store: &mut Store, term: Term, level: Level) -> Lazy<StateId> {
        if let Some(&id) = self.ids.get(&(term, level)) {
            return Ok(id);
        }
        store.check_size()?;
        let state = State::new(store, term, level)?;
        state.terms().for_each(|term| store.pin(term));
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.states.push(None);
            self.states.len() as StateId - 1
        });
        self.states[id as usize] = Some(state);
        self.ids.insert((term, level), id);
        Ok(id)
    }

    #[inline]
    pub fn moves_of(&mut self, protocol: &Protocol, id: StateId, action: Action) -> Lazy<MovesId> {
        match self[id].moves.iter().find(|it| it.0 == action) {
            Some(&(_, known)) => Ok(known),
            None => self.derive(&mut protocol.lock(), id, action),
        }
    }

    #[cold]
    fn derive(&mut self, store: &mut Store, id: StateId, action: Action) -> Lazy<MovesId> {
        let derived = derive::by_action(store, self[id].term, action, Mode::Strict)?;
        let edges = store.edges(derived).to_vec();
        if edges.len() > MAX_ALTERNATIVES {
            return Err(limits::alternatives().into());
        }
        let mut tests = Vec::new();
        for same in edges.chunk_by(|a, b| a.guard == b.guard) {
            let targets: Vec<Term> = same.iter().map(|edge| edge.to).collect();
            let target = store.alt(&targets);
            tests.extend(self.test(store, self[id].level, (action, same[0].guard, target))?);
        }
        for test in &tests {
            for term in [store.guard_term(test.guard), test.target] {
                store.pin(term);
                self.pinned.push(term);
            }
        }
        let (known, moves) = (Vec::new(), self.moves.len() as MovesId);
        self.moves.push(Moves { tests, known });
        self[id].moves.push((action, moves));
        Ok(moves)
    }

    fn test(
        &mut self,
        store: &mut Store,
        level: Level,
        (action, guard, target): (Action, Guard, Term),
    ) -> Lazy<Option<Test>> {
        let keyed = match store.form(guard.route()).cloned() {
            Some(Form::PerKey(it)) if !may_ever_take(store, it.body, action)? => return Ok(None),
            Some(Form::PerKey(_)) if level == Level::Keyed => {
                return Err(Error::invalid(
                    "A per-key cannot be inside another. Use one, whose key has both parts.",
                )
                .into());
            }
            Some(Form::PerKey(it)) => Some(Keyed {
                key: Expression::new(store, store.expression_parts(it.key)),
                group: store.slot_in(it.group),
                start: it.start,
                start_state: match undecided(store, it.start) {
                    None => Some(self.intern(store, it.start, Level::Keyed)?),
                    Some(_) => None,
                },
            }),
            _ => None,
        };
        let (channel, lossy) = store.route_parts(guard.route());
        let key_reads = keyed.iter().flat_map(|it| &it.key.slots);
        if store.has(guard.env, Flags::READS_UNBOUND)
            || store.has(channel, Flags::READS_UNBOUND)
            || key_reads.into_iter().any(|&slot| slot > KEY)
        {
            return Err(crate::monitor::step::unbound_name().into());
        }
        Ok(Some(Test {
            guard,
            sort: guard.sort.map(|id| Expression::new(store, (id, guard.env))),
            channel,
            lossy,
            keyed,
            target,
        }))
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.ids.len() + self.moves.len() > 4 * self.kept + SPARE_ENTRIES && !self.keeps_all
    }

    pub fn sweep_if_crowded(&mut self, store: &mut Store) {
        if self.is_crowded() {
            self.sweep(store, |state| state.users > 0);
        }
    }

    pub fn release(&mut self, store: &mut Store) {
        self.sweep(store, |_| false);
    }

    fn sweep(&mut self, store: &mut Store, keeps: impl Fn(&State) -> bool) {
        self.moves.clear();
        self.pinned.drain(..).for_each(|term| store.unpin(term));
        for (id, place) in (0..).zip(&mut self.states) {
            if let Some(state) = place.take_if(|state| !keeps(state)) {
                state.terms().for_each(|term| store.unpin(term));
                self.ids.remove(&(state.term, state.level));
                self.vacant.push(id);
            }
            place.iter_mut().for_each(|state| state.moves.clear());
        }
        self.kept = self.ids.len();
    }
}
