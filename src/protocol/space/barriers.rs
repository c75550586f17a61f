//! Finds the actions that commute in a `par` that a protocol runs again and again.
//!
//! In `(job₁; result₁ ∥ job₂; result₂)*`, a round must end before the next starts, so `result₁` may
//! enable `job₂`. But only the last action of a part and the first of another meet at that barrier.
//! Any other two actions of different parts commute.
//!
//! That holds only if a run shows where each round ends. So the actions of a part must occur
//! nowhere else, and each of them must either always end the part or never let it stop.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::protocol::action::{Action, Move};
use crate::protocol::causal::{may_stop, open};
use crate::protocol::derive::{Extent, reach, transitions};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{Abort, Walk, Walked};

/// A protocol with more calls around its `par`s is not examined, and nor is a part with more moves.
const MAX_CALLS: usize = 64;
const MAX_MOVES: usize = 256;

/// Where an action stands in its `par`.
#[derive(Clone, Copy)]
struct Place {
    /// The `par`, and the part of it. Only their identity matters.
    par: Term,
    part: Term,
    starts: bool,
    ends: bool,
}

#[derive(Default)]
pub struct Barriers {
    /// This is `None` until the protocol has been examined.
    places: Option<FxHashMap<Action, Place>>,
}

impl Barriers {
    pub fn commute(&mut self, walk: &mut Walk<'_>, a: Action, b: Action) -> Walked<bool> {
        if self.places.is_none() {
            self.places = Some(match places(walk) {
                // A limit is reported only if a run gets to it.
                Err(Abort::Failed(_)) => FxHashMap::default(),
                places => places?,
            });
        }
        let place = |action| self.places.as_ref()?.get(&action);
        Ok(place(a).zip(place(b)).is_some_and(|(a, b)| {
            let meet = (a.ends && b.starts) || (b.ends && a.starts);
            a.par == b.par && a.part != b.part && !meet
        }))
    }
}

fn places(walk: &mut Walk<'_>) -> Walked<FxHashMap<Action, Place>> {
    let mut places = FxHashMap::default();
    let (mut pending, mut seen) = (vec![walk.store.root], FxHashSet::default());
    while let Some(term) = pending.pop() {
        let Some((blocks, is_one_block)) = blocks(walk, term)? else {
            continue;
        };
        let is_par = |&block: &Term| matches!(walk.store.node(block), Node::Par(_));
        if !blocks.iter().any(is_par) {
            continue;
        }
        for par in with_own_actions(walk, &blocks)? {
            let Node::Par(parts) = walk.store.node(par).clone() else {
                continue;
            };
            let apart = with_own_actions(walk, &parts)?;
            if is_one_block {
                // This `par` runs only once, so each part is like a protocol of its own.
                pending.extend(apart.into_iter().filter(|&part| seen.insert(part)));
            } else if apart.len() == parts.len() {
                places.extend(places_in(walk, par, &parts)?.into_iter().flatten());
            }
        }
    }
    Ok(places)
}

/// The terms that `term` runs one after another, through its sequences, choices, loops and calls.
/// The flag says that it is only another name for one of them.
fn blocks(walk: &mut Walk<'_>, term: Term) -> Walked<Option<(Vec<Term>, bool)>> {
    let (mut blocks, mut calls, mut is_one_block) = (Vec::new(), 0, true);
    let (mut pending, mut seen) = (vec![term], FxHashSet::default());
    while let Some(term) = pending.pop() {
        walk.spend(1)?;
        match walk.store.node(term) {
            _ if !seen.insert(term) => {}
            Node::Call { .. } if calls == MAX_CALLS => return Ok(None),
            Node::Call { .. } => {
                calls += 1;
                pending.push(open(walk, term)?);
            }
            node @ (Node::Cat(..) | Node::Alt(_) | Node::Star(_)) => {
                is_one_block = false;
                node.each_child(|child| pending.push(child));
            }
            _ => blocks.push(term),
        }
    }
    Ok(Some((blocks, is_one_block)))
}

/// The terms that share no action with any of the others.
fn with_own_actions(walk: &mut Walk<'_>, terms: &[Term]) -> Walked<Vec<Term>> {
    let mut owners = FxHashMap::default();
    let mut shares = vec![false; terms.len()];
    for (index, &term) in terms.iter().enumerate() {
        let reach = reach(walk, term, Extent::Ever)?;
        let is_open = reach.cut_short || reach.keyed || reach.undecided;
        if is_open || reach.actions.contains(&Action::UNNAMED) {
            return Ok(Vec::new());
        }
        for action in reach.actions {
            if let Some(other) = owners.insert(action, index) {
                (shares[index], shares[other]) = (true, true);
            }
        }
    }
    let own = terms.iter().zip(shares).filter(|(_, shares)| !shares);
    Ok(own.map(|(&term, _)| term).collect())
}

/// The place of each action of a `par`, unless a run may leave it unclear where a part ends.
fn places_in(
    walk: &mut Walk<'_>,
    par: Term,
    parts: &[Term],
) -> Walked<Option<FxHashMap<Action, Place>>> {
    let mut places = FxHashMap::default();
    for &part in parts {
        let mut states = IndexSet::<_, FxBuildHasher>::from_iter([part]);
        let (mut next, mut moves) = (0, 0);
        while let Some(&state) = states.get_index(next) {
            next += 1;
            let is_strict = !walk.store.has(state, Flags::HAS_CAUSAL | Flags::SERVICE);
            if !is_strict || moves > MAX_MOVES || may_stop(walk, state)? {
                return Ok(None);
            }
            for (step, to) in transitions(walk, state)? {
                let Move::Act(action, _) = step else {
                    return Ok(None);
                };
                let ends = to == Term::END;
                let place = places.entry(action).or_insert(Place {
                    par,
                    part,
                    starts: state == part,
                    ends,
                });
                if place.ends != ends {
                    return Ok(None);
                }
                moves += 1;
                states.extend((!ends).then_some(to));
            }
        }
    }
    Ok(Some(places))
}
