//! Which actions a term could take next, and the transitions that follow from them.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::limits::{self, MAX_LOOKAHEAD};
use super::store::{CACHED_BYTES, Key};
use super::walk::{Stop, Walk, Walked};
use super::{Action, Flags, Guard, Halt, Lazy, Mode, Move, Node, SortId, Store, Term};
use crate::Error;

/// Actions found in a term: all that it can take next, and under `causal` maybe more.
#[derive(Default)]
pub struct Reach {
    /// Sorted, with no repeats. A wildcard shows as [`Action::UNNAMED`].
    pub actions: Vec<Action>,
    /// The sorts of each action, if the extent is [`Extent::Ever`].
    pub sorts: Vec<(Action, SortId)>,
    /// Whether the search gave up on a recursion.
    pub cut_short: bool,
    /// With [`Extent::StrictlyNext`], the moves found, and each `causal` part with its history.
    moves: Vec<Move>,
    causal: Vec<(Term, Term)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// What may be next.
    Next,
    /// What may be next, giving up at `causal`.
    StrictlyNext,
    /// What may ever happen.
    Ever,
}

impl Walk<'_> {
    pub fn reach(&mut self, term: Term, extent: Extent) -> Walked<Reach> {
        let (mut reach, mut seen) = (Reach::default(), FxHashSet::default());
        let mut todo = vec![(term, self.past, extent == Extent::Ever)];
        let (mut lookahead, mut wants) = (0, false);
        while let Some(visit @ (term, past, whole)) = todo.pop() {
            self.spend(1)?;
            let mut next = |term| todo.push((term, past, whole));
            let outcome = match *self.store.node(term) {
                Node::Act(action, guard) => {
                    reach.actions.push(action);
                    let sort = guard.sort.filter(|_| extent == Extent::Ever);
                    reach.sorts.extend(sort.map(|sort| (action, sort)));
                    if extent == Extent::StrictlyNext {
                        reach.moves.push(Move::Act(action, guard.sort));
                    }
                    continue;
                }
                Node::Constant => {
                    let wild = term == Term::WILDCARD;
                    reach.actions.extend(wild.then_some(Action::UNNAMED));
                    reach.moves.extend(wild.then_some(Move::Wildcard));
                    continue;
                }
                _ if !seen.insert(visit) => continue,
                Node::Cat(head, tail) => {
                    next(head);
                    let goes_on = self.in_past(past, |walk| Ok(whole || walk.stops(head)?));
                    goes_on.map(|goes_on| goes_on.then_some(tail))
                }
                Node::Bind { action, body, .. } => {
                    next(action);
                    Ok(whole.then_some(body))
                }
                Node::Causal(_) if extent == Extent::StrictlyNext => {
                    reach.causal.push((term, past));
                    reach.cut_short = true;
                    continue;
                }
                Node::Causal(body) => {
                    todo.push((body, past, true));
                    continue;
                }
                Node::Traced(past, state) => {
                    todo.push((state, past, whole));
                    continue;
                }
                Node::Call { .. } | Node::Remainder { .. } => {
                    lookahead += usize::from(whole);
                    if lookahead > MAX_LOOKAHEAD && whole {
                        reach.cut_short = true;
                        continue;
                    }
                    self.in_past(past, |walk| {
                        // Finding out whether it stops also bounds its expansion with no action.
                        if !whole {
                            walk.stops(term)?;
                        }
                        walk.open(term).map(Some)
                    })
                }
                ref node => {
                    node.each_child(next);
                    continue;
                }
            };
            match outcome {
                Ok(more) => todo.extend(more.map(|term| (term, past, whole))),
                Err(Stop::Wants) => wants = true,
                Err(stop) => return Err(stop),
            }
        }
        if wants {
            return Err(Stop::Wants);
        }
        reach.actions.sort_unstable();
        reach.actions.dedup();
        Ok(reach)
    }

    /// Every transition of a state. They are not cached: a caller that wants them all keeps them.
    pub fn transitions(&mut self, state: Term) -> Walked<Vec<(Move, Term)>> {
        let reach = self.reach(state, Extent::Next)?;
        if reach.cut_short {
            return Err(limits::overtaking(MAX_LOOKAHEAD).into());
        }
        let mut moves = Vec::with_capacity(reach.actions.len());
        self.each(reach.actions.len(), |walk, index| {
            let action = reach.actions[index];
            for edge in walk.derive_node(state, action)? {
                moves.extend(label(action, edge.guard).map(|step| (step, edge.to)));
            }
            Ok(())
        })?;
        Ok(moves)
    }
}

/// The move that a guard stands for. A wildcard is reported once, not for each action it allows.
fn label(action: Action, guard: Guard) -> Option<Move> {
    match (action == Action::UNNAMED, guard == Guard::WILDCARD) {
        (true, true) => Some(Move::Wildcard),
        (false, false) => Some(Move::Act(action, guard.sort)),
        _ => None,
    }
}

impl Store {
    /// What a state allows next, sorted. This is for people to read, so it leaves out what is
    /// past the limits on looking ahead under `causal`.
    pub fn expected(&mut self, state: Term) -> Lazy<Vec<Move>> {
        let reach = |store: &mut Self, term, extent| {
            store.walk_resuming(Key::of(term), |walk| walk.reach(term, extent))
        };
        let Reach {
            mut moves, causal, ..
        } = reach(self, state, Extent::StrictlyNext)?;
        let mut beyond = None;
        for (part, past) in causal {
            let part = match past {
                Term::NONE => part,
                _ => self.intern(Node::Traced(past, part)),
            };
            for action in reach(self, part, Extent::Next)?.actions {
                match self.derive(part, action, Mode::Strict) {
                    Ok(derived) => {
                        let edges = self.edges(derived).iter();
                        moves.extend(edges.filter_map(|edge| label(action, edge.guard)));
                    }
                    Err(limit @ Halt::Failed(Error::Limit(_))) => beyond = Some(limit),
                    Err(halt) => return Err(halt),
                }
            }
        }
        moves.sort_unstable();
        moves.dedup();
        match beyond {
            Some(limit) if moves.is_empty() => Err(limit),
            _ => Ok(moves),
        }
    }

    /// Whether a part is known to have [`Store::routes`].
    pub fn has_routes(&self, part: Term) -> bool {
        matches!(self.caches.routes.get(&part), Some(Some(_)))
    }

    /// The actions that a part of a `par` must be asked about: all it will ever take if it has no
    /// calls, and otherwise those it may take next. `None` means any.
    pub fn routes(&mut self, part: Term) -> Lazy<Option<Arc<[Action]>>> {
        if let Some(known) = self.caches.routes.get(&part) {
            return Ok(known.clone());
        }
        let opaque = self.has(part, Flags::OPAQUE);
        let extent = if opaque {
            Extent::StrictlyNext
        } else {
            Extent::Ever
        };
        let reach = self.walk_resuming(Key::of(part), |walk| walk.reach(part, extent))?;
        self.bytes += CACHED_BYTES + size_of_val(&reach.actions[..]);
        let bounded = !reach.cut_short && !reach.actions.contains(&Action::UNNAMED);
        let routes = bounded.then(|| Arc::from(reach.actions));
        self.caches.routes.insert(part, routes.clone());
        Ok(routes)
    }
}
