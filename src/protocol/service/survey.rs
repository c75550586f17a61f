//! Lists what a monitor must keep for a state: its running clocks, its groups of runs, and the
//! channels that it may use.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use crate::protocol::action::Action;
use crate::protocol::causal::open;
use crate::protocol::request::Lazy;
use crate::protocol::store::Store;
use crate::protocol::term::service::{Features, Form};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{self, Abort, Walk, Walked};

/// How many calls ahead are searched for a `via`.
const LOOKAHEAD: usize = 64;

#[derive(Default)]
pub struct Survey {
    /// The slot of each clock that has not run out, with its time.
    pub clocks: Vec<(u32, u64)>,
    /// The slot of each group, with the actions that have overtaken it.
    pub groups: Vec<(u32, Vec<Action>)>,
    /// Each expression of a `via` whose payloads are bound, with each action on it.
    pub channels: Vec<(Term, Action)>,
}

pub fn survey(store: &mut Store, state: Term) -> Lazy<Survey> {
    walk::run(store, |walk| {
        let mut found = Survey::default();
        let opens_calls = walk.store.features.contains(Features::VIA);
        visit_forms(walk, state, opens_calls, |store, node| {
            found.note(store, node)
        })?;
        found.groups.sort_unstable();
        found.groups.dedup();
        (found.channels).sort_unstable_by_key(|it| (it.0, it.1.from, it.1.to));
        Ok(found)
    })
}

/// A `Decide` whose payloads are bound, with its expression, if the state has one.
pub fn undecided(store: &Store, state: Term) -> Option<(Term, Term)> {
    let (mut todo, mut seen) = (vec![state], FxHashSet::default());
    while let Some(term) = todo.pop() {
        match store.form(term) {
            _ if !store.has(term, Flags::SERVICE) || !seen.insert(term) => {}
            Some(&Form::Decide { expression, .. }) => {
                if !store.has(expression, Flags::READS_UNBOUND) {
                    return Some((term, expression));
                }
            }
            // Its body is decided for each run, once there is a key.
            Some(Form::PerKey(_)) => {}
            _ => store.node(term).each_child(|child| todo.push(child)),
        }
    }
    None
}

impl Survey {
    fn note(&mut self, store: &Store, term: Term) {
        match (store.node(term), store.form(term)) {
            (&Node::Act(action, guard), _) => {
                if let Some(&Form::Route { channel, .. }) = store.form(guard.route()) {
                    if channel != Term::NONE && !store.has(channel, Flags::READS_UNBOUND) {
                        self.channels.push((channel, action));
                    }
                }
            }
            (_, Some(Form::Within(it))) if !it.expired => {
                let slot = store.slot_in(it.clock);
                self.clocks.extend(slot.map(|slot| (slot, it.nanoseconds)));
            }
            (_, Some(Form::PerKey(it))) => {
                let slot = store.slot_in(it.group);
                self.groups
                    .extend(slot.map(|slot| (slot, it.passed.clone())));
            }
            _ => {}
        }
    }
}

/// Visits the terms that have a form in them, nearest first.
fn visit_forms(
    walk: &mut Walk<'_>,
    state: Term,
    opens_calls: bool,
    mut visit: impl FnMut(&Store, Term),
) -> Walked<()> {
    let (mut todo, mut seen) = (VecDeque::from([state]), FxHashSet::default());
    let (mut calls_left, mut outcome) = (if opens_calls { LOOKAHEAD } else { 0 }, Ok(()));
    while let Some(term) = todo.pop_front() {
        if !walk.store.has(term, Flags::SERVICE | Flags::OPAQUE) || !seen.insert(term) {
            continue;
        }
        walk.spend(1)?;
        visit(walk.store, term);
        match walk.store.node(term) {
            Node::Call { .. } if calls_left > 0 => {
                calls_left -= 1;
                match open(walk, term) {
                    Ok(body) => todo.push_back(body),
                    Err(Abort::NeedsBodies) => outcome = Err(Abort::NeedsBodies),
                    Err(abort) => return Err(abort),
                }
            }
            node => node.each_child(|child| todo.push_back(child)),
        }
    }
    outcome
}
