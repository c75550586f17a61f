//! The questions that the monitor of a service asks about a term, besides its derivatives.
//!
//! | Module | Holds |
//! |---|---|
//! | `clocks` | Starting the clocks of `within`, and what is left when one runs out |
//! | `survey` | The clocks, groups and channels that a state has |

mod clocks;
mod survey;

use super::action::Action;
use super::causal::overtake;
use super::derive::{self, Extent, reach};
use super::request::Lazy;
use super::store::{Mode, Store};
use super::term::binding::Rewrite;
use super::term::service::{Change, Form, Within};
use super::term::{Edge, Guard, Term};
use super::walk::{self, rewrite::assign_slot, rewrite::rewritten};
pub use clocks::{in_time, start_clocks};
pub use survey::{survey, undecided};

pub fn changed(store: &mut Store, term: Term, change: Change) -> Lazy<Term> {
    rewritten(store, term, Rewrite::Service(change))
}

/// The term with the host's `body` in the place of `decide`, narrowed by the actions that have
/// overtaken it meanwhile. It is `None` if, in every way, one of those had to wait for that body.
pub fn decided(store: &mut Store, term: Term, decide: Term, body: Term) -> Lazy<Option<Term>> {
    let Some(Form::Decide { passed, .. }) = store.form(decide).cloned() else {
        return Ok(Some(term));
    };
    let body = walk::run(store, |walk| {
        let mut left = Some(body);
        for &action in &passed {
            let Some(body) = left else { break };
            left = overtake(walk, body, action)?.1;
        }
        Ok(left)
    })?;
    if let Some(body) = body {
        return changed(store, term, Change::Decide { decide, body }).map(Some);
    }
    // A missed deadline rules out just the ways that go through it, which is what is needed here.
    let body = store.service(Form::Within(Within {
        nanoseconds: 0,
        body: Term::STUCK,
        clock: Term::NONE,
        entered: true,
        expired: true,
    }));
    let term = changed(store, term, Change::Decide { decide, body })?;
    Ok(in_time(store, term)?.then_some(term))
}

/// What is left of a run when an action from outside its `per-key` overtakes it.
pub fn overtaken(store: &mut Store, run: Term, action: Action) -> Lazy<Option<Term>> {
    match derive::by_action(store, run, action, Mode::Causal)?.overtaken {
        Some(left) => {
            let left = store.causal(left);
            Ok(in_time(store, left)?.then_some(left))
        }
        None => Ok(None),
    }
}

/// Whether a run may stop, and can take no more action in time.
pub fn is_over(store: &mut Store, run: Term) -> Lazy<bool> {
    if run == Term::END || !derive::may_stop(store, run)? {
        return Ok(run == Term::END);
    }
    for action in walk::run(store, |walk| reach(walk, run, Extent::Next))?.actions {
        let derived = derive::by_action(store, run, action, Mode::Strict)?;
        for edge in store.edges(derived).to_vec() {
            if in_time(store, edge.to)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// A choice of a state and of those that are a few actions after it. The payloads that those
/// actions bind are in `slot`. It stays short of the end, so that the next action has a place.
pub fn with_later_states(store: &mut Store, state: Term, slot: u32) -> Lazy<Term> {
    const MAX_STATES: usize = 16;
    let (mut states, mut next) = (vec![state], 0);
    while let Some(&from) = states.get(next).filter(|_| states.len() < MAX_STATES) {
        next += 1;
        for action in walk::run(store, |walk| reach(walk, from, Extent::Next))?.actions {
            let derived = derive::by_action(store, from, action, Mode::Strict)?;
            for Edge { guard, to } in store.edges(derived).to_vec() {
                let is_keyed = matches!(store.form(guard.route()), Some(Form::PerKey(_)));
                let to = assign_slot(store, to, slot)?;
                let is_new = to != Term::END && !states.contains(&to) && states.len() < MAX_STATES;
                if is_new && !is_keyed && undecided(store, to).is_none() {
                    states.push(to);
                }
            }
        }
    }
    Ok(store.alt(&states))
}

/// Whether a term may ever take an action. It is true if that cannot be told.
pub fn may_ever_take(store: &mut Store, term: Term, action: Action) -> Lazy<bool> {
    let found = walk::run(store, |walk| reach(walk, term, Extent::Ever))?;
    let has = |action| found.actions.contains(&action);
    Ok(found.cut_short || found.undecided || has(action) || has(Action::UNNAMED))
}

/// Each action that a state may take next, with each of its guards. The wildcard has no action.
pub fn next_actions(store: &mut Store, state: Term) -> Lazy<Vec<(Option<Action>, Guard)>> {
    let mut next = Vec::new();
    for action in walk::run(store, |walk| reach(walk, state, Extent::Next))?.actions {
        let derived = derive::by_action(store, state, action, Mode::Strict)?;
        let named = (action != Action::UNNAMED).then_some(action);
        let guards = store.edges(derived).iter().map(|edge| edge.guard);
        let own = guards.filter(|&guard| named.is_none() == (guard == Guard::WILDCARD));
        next.extend(own.map(|guard| (named, guard)));
    }
    Ok(next)
}
