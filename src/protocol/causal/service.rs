//! Derivatives of the forms in `term::service`, in strict and in causal order.
//!
//! A `per-key` does not take an action itself. It gives an edge whose route is that `per-key`, and
//! the monitor then asks the run of the message's key.

use super::{may_stop, overtake};
use crate::protocol::action::Action;
use crate::protocol::term::binding::Rewrite;
use crate::protocol::term::service::{Change, Features, Form, Hold, PerKey, Within, note_passed};
use crate::protocol::term::{Edge, Guard, Term};
use crate::protocol::walk::edges::{Edges, Outcome, retarget};
use crate::protocol::walk::rewrite::rewrite;
use crate::protocol::walk::{Walk, Walked};

/// The edge by which an action is handed to the runs, each of which starts as `start`.
pub fn keyed_edge(walk: &mut Walk<'_>, per_key: &PerKey, start: Term) -> Edges {
    let store = &mut *walk.store;
    let route = store.service(Form::PerKey(PerKey {
        start,
        hold: Hold::default(),
        ..per_key.clone()
    }));
    let group = match per_key.group {
        Term::NONE => store.fresh_slot(),
        begun => begun,
    };
    let to = store.service(Form::PerKey(PerKey {
        group,
        ..per_key.clone()
    }));
    let guard = Guard::NONE.with_route(route);
    match route {
        Term::END => Edges::new(),
        _ => [Edge { guard, to }][..].into(),
    }
}

/// In an outline, each run that an action starts becomes a part beside the `per-key`.
pub fn beside(walk: &mut Walk<'_>, per_key: Term, started: Edges) -> Edges {
    retarget(started, |edge| walk.store.par(&[edge.to, per_key]))
}

/// Puts the deadline back around what is left of its body, unless that may stop.
pub fn still_within(walk: &mut Walk<'_>, within: Within, mut edges: Edges) -> Walked<Edges> {
    if !within.expired && may_stop(walk, within.body)? {
        return Ok(edges);
    }
    let clock = match within.clock {
        Term::NONE => walk.store.fresh_slot(),
        running => running,
    };
    for edge in &mut edges {
        // A late action keeps its mark, so that the monitor can tell that it was late.
        if within.expired || !may_stop(walk, edge.to)? {
            edge.to = walk.store.service(Form::Within(Within {
                body: edge.to,
                clock,
                entered: true,
                ..within
            }));
        }
    }
    Ok(edges)
}

/// A loop as it is in its later rounds. Its running clocks belong to the next round only.
#[inline]
pub fn later_rounds(walk: &mut Walk<'_>, rounds: Term) -> Walked<Term> {
    rewrite(walk, rounds, Rewrite::Service(Change::StopClocks))
}

pub fn overtake_form(walk: &mut Walk<'_>, form: Form, action: Action) -> Walked<Outcome> {
    match form {
        Form::PerKey(mut per_key) => {
            let edges = if walk.store.features.contains(Features::OUTLINE) {
                let (started, _) = overtake(walk, per_key.start, action)?;
                let term = walk.store.service(Form::PerKey(per_key.clone()));
                beside(walk, term, started)
            } else {
                let start = walk.store.causal(per_key.start);
                keyed_edge(walk, &per_key, start)
            };
            if per_key.hold.blocks {
                return Ok((edges, None));
            }
            let (_, left) = overtake(walk, per_key.start, action)?;
            per_key.start = left.unwrap_or(Term::END);
            if per_key.group != Term::NONE {
                note_passed(&mut per_key.passed, action);
            }
            Ok((edges, Some(walk.store.service(Form::PerKey(per_key)))))
        }
        Form::Within(within) => {
            let (edges, left) = overtake(walk, within.body, action)?;
            let edges = still_within(walk, within, edges)?;
            let around = |body| walk.store.service(Form::Within(Within { body, ..within }));
            Ok((edges, left.map(around)))
        }
        Form::Decide {
            expression,
            mut passed,
        } => {
            note_passed(&mut passed, action);
            let left = walk.store.service(Form::Decide { expression, passed });
            Ok((Edges::new(), Some(left)))
        }
        Form::Route { .. } => Ok(Outcome::default()),
    }
}
