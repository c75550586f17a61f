//! A monitor's state in its protocol, split into parts where one term would be too costly.
//!
//! Most states are a single term, and a step is one lookup in the cache of derivatives. But a `par`
//! of 1,000 loops has 2¹⁰⁰⁰ states, and no step would ever be found there. So when a term starts
//! with a wide `par` or a long `causal`, that front is held as mutable parts. Each part has few
//! states, and a step changes only the part that takes it.

mod causal;
mod choice;
mod par;
mod par_ages;
mod par_reuse;
mod retainer;

use super::step_cache::StepCache;
use super::verdicts::Verdicts;
use crate::protocol::{Action, Edge, Flags, Lazy, Mode, Move, Node, Store, Term, derive};
use causal::SplitCausal;
pub use choice::{Choice, Choices, Path};
use choice::{IN_TERM, MAX_LEVELS};
use par::SplitPar;
use par_ages::EnqueueOrder;
pub use retainer::Resources;
use retainer::Retainer;

/// A state, as a front that is held in parts and a term that follows it.
#[derive(Clone)]
pub struct SplitTerm {
    front: Front,
    /// What follows the front.
    term: Term,
}

#[derive(Clone)]
enum Front {
    None,
    Par(Box<SplitPar>),
    Causal(Box<SplitCausal>),
}

impl SplitTerm {
    pub fn new(retainer: &mut Retainer<'_>, term: Term, level: usize) -> Self {
        let (mut front, mut rest) = (Front::None, term);
        if level < MAX_LEVELS && retainer.store.has(term, Flags::SPLITS) {
            let (head, tail) = retainer.store.uncons(term);
            rest = tail;
            front = match *retainer.store.node(head) {
                Node::Causal(body) => Front::Causal(Box::new(SplitCausal::new(retainer, body))),
                _ => Front::Par(SplitPar::new(retainer, head, level)),
            };
        }
        retainer.retain(rest);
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
            Front::Par(par) => par.pin(store),
            Front::Causal(sequence) => sequence.pin(store),
        }
        store.pin(self.term);
    }

    /// The order in which the parts enqueued, which [`SplitTerm::to_term`] leaves out.
    pub fn enqueue_order(&self, store: &mut Store) -> EnqueueOrder {
        match &self.front {
            Front::Par(par) => par.enqueue_order(store),
            Front::None | Front::Causal(_) => EnqueueOrder::default(),
        }
    }

    pub fn release(&mut self, retainer: &mut Retainer<'_>) {
        match std::mem::replace(&mut self.front, Front::None) {
            Front::None => {}
            Front::Par(par) => par.release(retainer),
            Front::Causal(sequence) => sequence.release(retainer),
        }
        retainer.release(self.term);
    }

    #[inline]
    pub fn restart(&mut self, retainer: &mut Retainer<'_>, term: Term, level: usize) {
        if self.plain().is_some() && !retainer.store.has(term, Flags::SPLITS) {
            return retainer.replace(&mut self.term, term);
        }
        let next = Self::new(retainer, term, level);
        std::mem::replace(self, next).release(retainer);
    }

    pub fn to_term(&self, store: &mut Store) -> Term {
        let front = match &self.front {
            Front::None => Term::END,
            Front::Par(par) => par.to_term(store),
            Front::Causal(sequence) => sequence.to_term(store),
        };
        store.cat(front, self.term)
    }

    /// Puts the state back together as one term.
    pub fn collapse(&mut self, retainer: &mut Retainer<'_>) {
        let whole = self.to_term(retainer.store);
        self.restart(retainer, whole, MAX_LEVELS);
    }

    /// Takes a plain step, one that has a single way to go and nothing to ask or bind. For any
    /// other step the result is false, and nothing has changed.
    #[inline]
    pub fn try_plain(
        &mut self,
        store: &mut Store,
        cache: &mut StepCache,
        action: Action,
        verdicts: Verdicts,
    ) -> Lazy<bool> {
        let stepped = match &mut self.front {
            Front::None => {
                let from = self.term;
                let edge = self.step_term(store, action, verdicts, Flags::LONG_QUEUE)?;
                edge.map(|edge| cache.learn_plain(store, from, action, edge))
                    .is_some()
            }
            Front::Par(par) => {
                let contested = self.term != Term::END && par.may_stop(store)? && {
                    let derived = derive::by_action(store, self.term, action, Mode::Strict)?;
                    !store.edges(derived).is_empty()
                };
                !contested && par.try_plain(store, action, verdicts)?
            }
            Front::Causal(_) => false,
        };
        if stepped {
            store.evict_if_full();
        }
        Ok(stepped)
    }

    /// Takes a plain step from one single term to another, or gives `None` with nothing changed.
    /// Neither term may have a flag of `unless`.
    #[inline]
    pub fn step_term(
        &mut self,
        store: &mut Store,
        action: Action,
        verdicts: Verdicts,
        unless: Flags,
    ) -> Lazy<Option<Edge>> {
        let special = unless | Flags::SPLITS | Flags::READS_FRESH | Flags::READS_SLOT;
        if store.has(self.term, special) {
            return Ok(None);
        }
        let derived = derive::by_action(store, self.term, action, Mode::Strict)?;
        let &[edge @ Edge { guard, to }] = store.edges(derived) else {
            return Ok(None);
        };
        if verdicts.on_guard(guard) != Some(true) || store.has(to, special) {
            return Ok(None);
        }
        self.move_to(store, to);
        Ok(Some(edge))
    }

    /// Repeats what [`SplitTerm::step_term`] did.
    #[inline]
    pub fn move_to(&mut self, store: &mut Store, to: Term) {
        store.pin(to);
        store.unpin(std::mem::replace(&mut self.term, to));
    }

    /// Moves to the state that the cached steps have led to.
    #[inline]
    pub fn catch_up(&mut self, store: &mut Store, cache: &mut StepCache) {
        if let Some(term) = cache.leave() {
            self.move_to(store, term);
        }
    }

    /// Adds the transitions that the state has for this action to `choices`.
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
            Front::Par(par) => par.gather(store, action, path, choices)?,
            Front::Causal(sequence) => sequence.gather(store, action, path, choices)?,
        }
        // The calls after the front are not expanded until the front may stop.
        if self.term != Term::END && self.front_may_stop(store)? {
            let derived = derive::by_action(store, self.term, action, Mode::Strict)?;
            let edges = store.edges(derived).iter();
            choices.extend(edges.map(|&edge| Choice { path, edge }));
        }
        Ok(())
    }

    /// Takes a choice from the last [`SplitTerm::gather`].
    pub fn commit(&mut self, retainer: &mut Retainer<'_>, path: Path, level: usize, to: Term) {
        let part = path.at(level);
        let finished = match &mut self.front {
            Front::Par(par) if part != IN_TERM => {
                par.commit(retainer, path, to);
                par.is_empty()
            }
            Front::Causal(sequence) if part != IN_TERM => {
                sequence.commit(retainer, part, to);
                sequence.is_empty()
            }
            _ => return self.restart(retainer, to, level),
        };
        if finished {
            self.restart(retainer, self.term, level);
        }
    }

    #[inline]
    fn front_may_stop(&mut self, store: &mut Store) -> Lazy<bool> {
        match &mut self.front {
            Front::None => Ok(true),
            Front::Par(par) => par.may_stop(store),
            Front::Causal(sequence) => sequence.may_stop(store),
        }
    }

    pub fn may_stop(&mut self, store: &mut Store) -> Lazy<bool> {
        Ok(self.front_may_stop(store)? && derive::may_stop(store, self.term)?)
    }

    pub fn expected(&mut self, store: &mut Store) -> Lazy<Vec<Move>> {
        let Front::Par(par) = &mut self.front else {
            let whole = self.to_term(store);
            return derive::expected(store, whole);
        };
        let mut moves = par.expected(store)?;
        if par.may_stop(store)? {
            moves.extend(derive::expected(store, self.term)?);
        }
        moves.sort_unstable();
        moves.dedup();
        Ok(moves)
    }
}
