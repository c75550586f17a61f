//! Asks whether a commit can come when its protocol does not allow it, and whether a protocol can
//! be left unfinished. The protocol is given as [`Rounds`], so both are questions about counts.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::equations::Equations;
use super::net::{Count, Port};
use super::outline::Move;
use crate::check::arithmetic::{Bound, Case, Sum};
use crate::check::format::program::{Buffer, LinkId, Offer, Op};
use crate::check::format::report::Doubt;
use crate::check::model::Model;
use crate::check::transition::fault::Fault;
use crate::protocol::{Action, Kind, Rounds};

/// The transitions that take each action of each protocol.
pub struct Tally<'a> {
    model: &'a Model,
    protocols: &'a [Rounds],
    transitions: FxHashMap<(usize, Action), Vec<usize>>,
}

/// The link of a move, and the kind of action that the monitor sees there.
fn action_of(model: &Model, kind: Move) -> Option<(LinkId, Kind)> {
    let (Move::Put(channel, ..) | Move::Take(channel, _) | Move::Close(channel)) = kind else {
        return None;
    };
    let channel = model.tables().channel(channel);
    let kind = match (kind, channel.buffer) {
        (Move::Close(_), _) => Kind::Close,
        (Move::Put(..), Buffer::None) => Kind::Sync,
        (Move::Put(..), _) => Kind::Send,
        (_, Buffer::None) => return None,
        _ => Kind::Receive,
    };
    Some((channel.link?, kind))
}

impl<'a> Tally<'a> {
    pub fn new(model: &'a Model, equations: &Equations<'a>) -> Self {
        let mut transitions = FxHashMap::<_, Vec<_>>::default();
        for (index, transition) in equations.net.transitions.iter().enumerate() {
            if let Some((link, kind)) = transition.mover.and_then(|it| action_of(model, it.1)) {
                let key = (model.tables().protocol_of(link), model.action(link, kind));
                transitions.entry(key).or_default().push(index);
            }
        }
        Self {
            model,
            protocols: &equations.net.outline.protocols,
            transitions,
        }
    }

    fn times(&self, equations: &Equations, protocol: usize, action: Action) -> Sum {
        let transitions = self.transitions.get(&(protocol, action));
        equations.times(transitions.into_iter().flatten().copied())
    }

    pub fn doubts(&self, equations: &mut Equations) -> BTreeSet<Fault> {
        let (tables, mut doubts) = (equations.tables, BTreeSet::new());
        for &state in equations.net.outline.steps.keys() {
            let op = tables.op(state);
            for channel in op.channels() {
                let Some(link) = tables.channel(channel).link else {
                    continue;
                };
                let takes = op
                    .branches()
                    .iter()
                    .any(|it| it.offer == Offer::Take { channel });
                let kind = match (op, tables.channel(channel).buffer, takes) {
                    (Op::Close { .. }, ..) => Kind::Close,
                    (_, Buffer::None, _) => Kind::Sync,
                    (.., true) => Kind::Receive,
                    _ => Kind::Send,
                };
                let port = Port::single(channel);
                let ready = readiness(equations, port, kind);
                let is_met = |equations: &mut Equations, case: &[Bound]| {
                    equations.may_meet(state, [&ready[..], case].concat())
                };
                let mut culprits = Vec::new();
                if self
                    .refusals(equations, link, kind)
                    .iter()
                    .any(|case| is_met(equations, case))
                {
                    culprits.push(state);
                }
                // A close may step the monitor for a put that waits, which then goes through.
                let putters = equations
                    .offers
                    .get(&(port, true))
                    .filter(|_| kind == Kind::Close);
                let putters: BTreeSet<_> = putters.into_iter().flatten().map(|it| it.1).collect();
                for putter in putters {
                    let waits = equations.solver.some(equations.all_in(putter));
                    if is_met(equations, &[waits]) {
                        culprits.extend([state, putter]);
                    }
                }
                let doubt = |state| Fault::Doubt(tables.op(state).site(), link, Doubt::Order);
                doubts.extend(culprits.into_iter().map(doubt));
            }
        }
        doubts
    }

    /// The cases in which the protocol does not allow an action.
    fn refusals(&self, equations: &mut Equations, link: LinkId, kind: Kind) -> Vec<Case> {
        let (protocol, action) = (
            self.model.tables().protocol_of(link),
            self.model.action(link, kind),
        );
        let rounds = &self.protocols[protocol];
        let found = rounds.parts.iter().enumerate().find_map(|(at, part)| {
            Some((
                at,
                part,
                part.steps.iter().position(|it| it.action == action)?,
            ))
        });
        let Some((position, part, index)) = found else {
            return vec![Vec::new()];
        };
        let times = |action| self.times(equations, protocol, action);
        let (own, copies) = (times(action), i64::from(part.copies));
        // Each case is a list of sums, all of which are then at least 0.
        let mut cases = Vec::from_iter((!part.repeats).then(|| vec![own.clone() - copies]));
        for (other, step) in part.steps.iter().enumerate() {
            if other != index && rounds.waits_for(action, step.action) {
                let rounds_ahead = if other < index { 0 } else { copies };
                cases.push(vec![own.clone() - times(step.action) - rounds_ahead]);
            }
        }
        for earlier in part.follows.iter().map(|&at| &rounds.parts[at]) {
            for awaited in earlier
                .steps
                .iter()
                .filter(|it| rounds.waits_for(action, it.action))
            {
                let begun = earlier.steps.iter().map(|it| times(it.action));
                let begun =
                    begun.chain((!earlier.repeats).then(|| i64::from(earlier.copies).into()));
                cases.extend(begun.map(|begun| vec![begun - times(awaited.action) - 1]));
            }
        }
        // Once a later action has waited for the rounds, no further round may begin.
        let later = rounds
            .parts
            .iter()
            .filter(|it| it.follows.contains(&position));
        for later in later.flat_map(|it| &it.steps) {
            for awaited in part
                .steps
                .iter()
                .filter(|it| rounds.waits_for(later.action, it.action))
            {
                cases.push(vec![
                    times(later.action) - 1,
                    own.clone() - times(awaited.action),
                ]);
            }
        }
        let mut bounds = |sums: Vec<Sum>| {
            sums.into_iter()
                .map(|it| equations.solver.at_least(it, 0))
                .collect()
        };
        cases.into_iter().map(&mut bounds).collect()
    }

    /// The cases in which some protocol may not end.
    pub fn unfinished(&self, equations: &mut Equations) -> Vec<Bound> {
        let mut owed = Vec::new();
        for (protocol, rounds) in self.protocols.iter().enumerate() {
            for part in &rounds.parts {
                let times = part
                    .steps
                    .iter()
                    .map(|it| self.times(equations, protocol, it.action));
                let times: Vec<_> = times.collect();
                for (index, own) in times.iter().enumerate() {
                    // If none is below the next one, round the circle, then all are equal.
                    let due = match part.repeats {
                        true => times[(index + 1) % times.len()].clone(),
                        false => i64::from(part.copies).into(),
                    };
                    owed.push(equations.solver.some(due - own.clone()));
                }
            }
        }
        owed
    }
}

/// What holds of a port when an action on it can commit.
fn readiness(equations: &mut Equations, port: Port, kind: Kind) -> Case {
    let mut case = Vec::new();
    if kind != Kind::Receive {
        case.push(equations.solver.none(equations.count(port, Count::Closed)));
    }
    match (kind, equations.capacity(port)) {
        (Kind::Sync, _) => {
            let both = [true, false].map(|puts| equations.offering(port, puts));
            case.extend(both.map(|offering| equations.solver.some(offering)));
        }
        (Kind::Send, Some(capacity)) => {
            case.push(equations.solver.some(capacity - equations.messages(port)));
        }
        (Kind::Receive, _) => case.push(equations.solver.some(equations.messages(port))),
        _ => {}
    }
    case
}
