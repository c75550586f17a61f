//! Lists the actions that a term can take.
//!
//! A derivative needs an action to derive by. So to list a state's transitions, we first collect
//! candidate actions from the term's syntax, and then derive by each of them.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::by_action;
use super::resume::walk_resuming;
use super::strict::derive_node;
use crate::Error;
use crate::protocol::action::{Action, Move, SortId};
use crate::protocol::causal::{may_stop, open};
use crate::protocol::limits::{self, MAX_LOOKAHEAD};
use crate::protocol::request::{Halt, Lazy};
use crate::protocol::store::{CACHED_BYTES, Key, Mode, Store};
use crate::protocol::term::service::Form;
use crate::protocol::term::{Flags, Guard, Node, Term};
use crate::protocol::walk::{Abort, Walk, Walked};

/// The actions found in a term. Under `causal` some of them may turn out not to be possible yet.
#[derive(Default)]
pub struct Reach {
    /// Sorted, with no repeats. A wildcard shows as [`Action::UNNAMED`].
    pub actions: Vec<Action>,
    /// The sorts of each action, if the extent is [`Extent::Ever`].
    pub sorts: Vec<(Action, SortId)>,
    /// Whether the search gave up on a recursion.
    pub cut_short: bool,
    /// Whether it met a `per-key`, and whether it met a body that depends on a payload.
    pub keyed: bool,
    pub undecided: bool,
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

pub fn reach(walk: &mut Walk<'_>, term: Term, extent: Extent) -> Walked<Reach> {
    let (mut reach, mut seen) = (Reach::default(), FxHashSet::default());
    let mut todo = vec![(term, walk.history, extent == Extent::Ever)];
    let (mut lookahead, mut wants) = (0, false);
    while let Some(visit @ (term, history, whole)) = todo.pop() {
        walk.spend(1)?;
        let mut next = |term| todo.push((term, history, whole));
        let outcome = match *walk.store.node(term) {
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
                let goes_on = walk.in_history(history, |walk| Ok(whole || may_stop(walk, head)?));
                goes_on.map(|goes_on| goes_on.then_some(tail))
            }
            Node::Bind { action, body, .. } => {
                next(action);
                Ok(whole.then_some(body))
            }
            Node::Causal(_) if extent == Extent::StrictlyNext => {
                reach.causal.push((term, history));
                reach.cut_short = true;
                continue;
            }
            Node::Causal(body) => {
                todo.push((body, history, true));
                continue;
            }
            Node::Service(ref form) => {
                match **form {
                    Form::PerKey(ref it) if extent == Extent::StrictlyNext => next(it.start),
                    Form::PerKey(ref it) => {
                        reach.keyed = true;
                        todo.push((it.body, history, true));
                    }
                    Form::Within(it) => next(it.body),
                    Form::Route { .. } | Form::Decide { .. } => reach.undecided = true,
                }
                continue;
            }
            Node::Traced(history, state) => {
                todo.push((state, history, whole));
                continue;
            }
            Node::Call { .. } | Node::Remainder { .. } => {
                lookahead += usize::from(whole);
                if lookahead > MAX_LOOKAHEAD && whole {
                    reach.cut_short = true;
                    continue;
                }
                walk.in_history(history, |walk| {
                    // Finding out whether it stops also bounds its expansion with no action.
                    if !whole {
                        may_stop(walk, term)?;
                    }
                    open(walk, term).map(Some)
                })
            }
            ref node => {
                node.each_child(next);
                continue;
            }
        };
        match outcome {
            Ok(more) => todo.extend(more.map(|term| (term, history, whole))),
            Err(Abort::NeedsBodies) => wants = true,
            Err(stop) => return Err(stop),
        }
    }
    if wants {
        return Err(Abort::NeedsBodies);
    }
    reach.actions.sort_unstable();
    reach.actions.dedup();
    Ok(reach)
}

/// Every transition of a state. They are not cached: a caller that wants them all keeps them.
pub fn transitions(walk: &mut Walk<'_>, state: Term) -> Walked<Vec<(Move, Term)>> {
    let reach = reach(walk, state, Extent::Next)?;
    if reach.cut_short {
        return Err(limits::overtaking(MAX_LOOKAHEAD).into());
    }
    let mut moves = Vec::with_capacity(reach.actions.len());
    walk.each(reach.actions.len(), |walk, index| {
        let action = reach.actions[index];
        for edge in derive_node(walk, state, action)? {
            moves.extend(label(action, edge.guard).map(|step| (step, edge.to)));
        }
        Ok(())
    })?;
    Ok(moves)
}

/// The move that a guard stands for. A wildcard is reported once, not for each action it allows.
fn label(action: Action, guard: Guard) -> Option<Move> {
    match (action == Action::UNNAMED, guard == Guard::WILDCARD) {
        (true, true) => Some(Move::Wildcard),
        (false, false) => Some(Move::Act(action, guard.sort)),
        _ => None,
    }
}

/// What a state allows next, sorted. This is for people to read, so it leaves out what is
/// past the limits on looking ahead under `causal`.
pub fn expected(store: &mut Store, state: Term) -> Lazy<Vec<Move>> {
    let search = |store: &mut Store, term, extent| {
        walk_resuming(store, Key::of(term), |walk| reach(walk, term, extent))
    };
    let Reach {
        mut moves, causal, ..
    } = search(store, state, Extent::StrictlyNext)?;
    let mut beyond = None;
    for (part, history) in causal {
        let part = match history {
            Term::NONE => part,
            _ => store.intern(Node::Traced(history, part)),
        };
        for action in search(store, part, Extent::Next)?.actions {
            match by_action(store, part, action, Mode::Strict) {
                Ok(derived) => {
                    let edges = store.edges(derived).iter();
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

/// Whether [`routes`] is already known to give a list for this part.
pub fn has_routes(store: &Store, part: Term) -> bool {
    matches!(store.caches.routes.get(&part), Some(Some(_)))
}

/// The actions that a part of a `par` must be asked about. For a part with no calls these are all
/// that it will ever take, and otherwise those that it may take next. `None` means any action.
pub fn routes(store: &mut Store, part: Term) -> Lazy<Option<Arc<[Action]>>> {
    if let Some(known) = store.caches.routes.get(&part) {
        return Ok(known.clone());
    }
    let opaque = store.has(part, Flags::OPAQUE);
    let extent = if opaque {
        Extent::StrictlyNext
    } else {
        Extent::Ever
    };
    let reach = walk_resuming(store, Key::of(part), |walk| reach(walk, part, extent))?;
    store.bytes += CACHED_BYTES + size_of_val(&reach.actions[..]);
    let bounded = !reach.cut_short && !reach.actions.contains(&Action::UNNAMED);
    let routes = bounded.then(|| Arc::from(reach.actions));
    store.caches.routes.insert(part, routes.clone());
    Ok(routes)
}
