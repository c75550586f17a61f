//! A protocol's state, taken apart where one term would have too many values to cache.
//!
//! Most states are a single term, and a step is one lookup. A wide `par` or a long `causal` at the
//! front of the term is kept as mutable parts instead, each of which has few states.

use smallvec::SmallVec;

use super::Verdicts;
use super::circuit::Circuit;
use super::holdings::Holder;
use super::queue::Queue;
use super::wide::{Seniority, Wide};
use crate::protocol::{Action, Edge, Flags, Lazy, Mode, Move, Node, Store, Term};

/// How deep runs nest. It also bounds the recursion here.
const MAX_LEVELS: usize = 4;
const IN_TERM: u32 = u32::MAX;

/// Where a transition starts: for each level, a part of the front or the term itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Path {
    parts: [u32; MAX_LEVELS + 1],
    length: u8,
}

impl Default for Path {
    fn default() -> Self {
        Self {
            parts: [IN_TERM; MAX_LEVELS + 1],
            length: 0,
        }
    }
}

impl Path {
    #[inline]
    pub fn into_part(mut self, part: u32) -> Self {
        self.parts[self.length as usize] = part;
        self.length += 1;
        self
    }

    pub fn at(&self, level: usize) -> u32 {
        self.parts[level]
    }
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub path: Path,
    pub edge: Edge,
}

pub type Choices = SmallVec<[Choice; 2]>;

#[derive(Clone)]
pub struct Run {
    front: Front,
    /// What follows the front.
    term: Term,
}

#[derive(Clone)]
enum Front {
    None,
    Wide(Box<Wide>),
    Queue(Box<Queue>),
}

impl Run {
    pub fn new(holder: &mut Holder<'_>, term: Term, level: usize) -> Self {
        let (mut front, mut rest) = (Front::None, term);
        if level < MAX_LEVELS && holder.store.has(term, Flags::SPLITS) {
            let (head, tail) = holder.store.uncons(term);
            rest = tail;
            front = match *holder.store.node(head) {
                Node::Causal(body) => Front::Queue(Box::new(Queue::new(holder, body))),
                _ => Front::Wide(Wide::new(holder, head, level)),
            };
        }
        holder.hold(rest);
        Self { front, term: rest }
    }

    /// The whole state, if it is a single term.
    #[inline]
    pub fn plain(&self) -> Option<Term> {
        matches!(self.front, Front::None).then_some(self.term)
    }

    /// Pins every term once more, as a clone needs.
    pub fn pin(&self, store: &mut Store) {
        match &self.front {
            Front::None => {}
            Front::Wide(wide) => wide.pin(store),
            Front::Queue(queue) => queue.pin(store),
        }
        store.pin(self.term);
    }

    /// What [`Run::fold`] leaves out: see [`Wide::seniority`].
    pub fn seniority(&self, store: &mut Store) -> Seniority {
        match &self.front {
            Front::Wide(wide) => wide.seniority(store),
            Front::None | Front::Queue(_) => Seniority::default(),
        }
    }

    pub fn release(&mut self, holder: &mut Holder<'_>) {
        match std::mem::replace(&mut self.front, Front::None) {
            Front::None => {}
            Front::Wide(wide) => wide.release(holder),
            Front::Queue(queue) => queue.release(holder),
        }
        holder.release(self.term);
    }

    #[inline]
    pub fn restart(&mut self, holder: &mut Holder<'_>, term: Term, level: usize) {
        if self.plain().is_some() && !holder.store.has(term, Flags::SPLITS) {
            return holder.replace(&mut self.term, term);
        }
        let next = Self::new(holder, term, level);
        std::mem::replace(self, next).release(holder);
    }

    pub fn fold(&self, store: &mut Store) -> Term {
        let front = match &self.front {
            Front::None => Term::END,
            Front::Wide(wide) => wide.fold(store),
            Front::Queue(queue) => queue.fold(store),
        };
        store.cat(front, self.term)
    }

    /// Puts the state back together as one term.
    pub fn collapse(&mut self, holder: &mut Holder<'_>) {
        let whole = self.fold(holder.store);
        self.restart(holder, whole, MAX_LEVELS);
    }

    /// Takes the usual step: one way to go, and nothing to ask or bind. If it is not such a step,
    /// the result is false and nothing has changed.
    #[inline]
    pub fn try_plain(
        &mut self,
        store: &mut Store,
        circuit: &mut Circuit,
        action: Action,
        verdicts: Verdicts,
    ) -> Lazy<bool> {
        let stepped = match &mut self.front {
            Front::None => {
                let from = self.term;
                let edge = self.step_term(store, action, verdicts)?;
                edge.map(|edge| circuit.learn(store, from, action, edge))
                    .is_some()
            }
            Front::Wide(wide) => {
                let contested = self.term != Term::END && wide.stops(store)? && {
                    let derived = store.derive(self.term, action, Mode::Strict)?;
                    !store.edges(derived).is_empty()
                };
                !contested && wide.try_plain(store, action, verdicts)?
            }
            Front::Queue(_) => false,
        };
        if stepped {
            store.tidy();
        }
        Ok(stepped)
    }

    /// Moves a state that is a single term to another such, if that is all there is to do.
    #[inline]
    pub fn step_term(
        &mut self,
        store: &mut Store,
        action: Action,
        verdicts: Verdicts,
    ) -> Lazy<Option<Edge>> {
        const SPECIAL: Flags = Flags(Flags::SPLITS.0 | Flags::FRESH.0 | Flags::HOLDS.0);
        let derived = store.derive(self.term, action, Mode::Strict)?;
        let &[edge @ Edge { guard, to }] = store.edges(derived) else {
            return Ok(None);
        };
        if verdicts.on_guard(guard) != Some(true)
            || store.has(to, SPECIAL)
            || store.has(self.term, SPECIAL)
        {
            return Ok(None);
        }
        self.move_to(store, to);
        Ok(Some(edge))
    }

    /// Repeats what [`Run::step_term`] did.
    #[inline]
    pub fn move_to(&mut self, store: &mut Store, to: Term) {
        store.pin(to);
        store.unpin(std::mem::replace(&mut self.term, to));
    }

    /// Moves to where the circuit's steps have led.
    #[inline]
    pub fn catch_up(&mut self, store: &mut Store, circuit: &mut Circuit) {
        if let Some(term) = circuit.leave() {
            self.move_to(store, term);
        }
    }

    #[inline]
    pub fn gather(
        &mut self,
        store: &mut Store,
        action: Action,
        path: Path,
        choices: &mut Choices,
    ) -> Lazy<()> {
        match &mut self.front {
            Front::None => {}
            Front::Wide(wide) => wide.gather(store, action, path, choices)?,
            Front::Queue(queue) => queue.gather(store, action, path, choices)?,
        }
        // What follows is not expanded before it can start.
        if self.term != Term::END && self.front_stops(store)? {
            let derived = store.derive(self.term, action, Mode::Strict)?;
            let edges = store.edges(derived).iter();
            choices.extend(edges.map(|&edge| Choice { path, edge }));
        }
        Ok(())
    }

    /// Takes a choice from the last [`Run::gather`].
    pub fn commit(&mut self, holder: &mut Holder<'_>, path: Path, level: usize, to: Term) {
        let part = path.at(level);
        let finished = match &mut self.front {
            Front::Wide(wide) if part != IN_TERM => {
                wide.commit(holder, path, to);
                wide.is_empty()
            }
            Front::Queue(queue) if part != IN_TERM => {
                queue.commit(holder, part, to);
                queue.is_empty()
            }
            _ => return self.restart(holder, to, level),
        };
        if finished {
            self.restart(holder, self.term, level);
        }
    }

    #[inline]
    fn front_stops(&mut self, store: &mut Store) -> Lazy<bool> {
        match &mut self.front {
            Front::None => Ok(true),
            Front::Wide(wide) => wide.stops(store),
            Front::Queue(queue) => queue.stops(store),
        }
    }

    pub fn stops(&mut self, store: &mut Store) -> Lazy<bool> {
        Ok(self.front_stops(store)? && store.stops(self.term)?)
    }

    pub fn expected(&mut self, store: &mut Store) -> Lazy<Vec<Move>> {
        let Front::Wide(wide) = &mut self.front else {
            let whole = self.fold(store);
            return store.expected(whole);
        };
        let mut moves = wide.expected(store)?;
        if wide.stops(store)? {
            moves.extend(store.expected(self.term)?);
        }
        moves.sort_unstable();
        moves.dedup();
        Ok(moves)
    }
}
