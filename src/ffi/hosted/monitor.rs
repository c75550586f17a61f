//! A monitor that several threads can share, for a host with callbacks.
//!
//! It asks the host whether a payload has a sort. When the protocol binds a payload to a name, it
//! also keeps that payload for as long as a later sort may read it.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::ReentrantMutex;
use serde_json::Value;

use super::{Host, HostedProtocol, check_id};
use crate::monitor::{Monitor, ResidualGraph, Step, Verdicts};
use crate::protocol::{Action, Expected, Lazy, Move, Protocol, SortId};
use crate::{Error, Result};

/// How many expected actions a refusal lists.
const MAX_LISTED: usize = 8;

/// The three ways in which a host can describe a message.
#[derive(Clone, Copy)]
pub enum Payload<'a, V> {
    /// The payload has this sort and `Object`, and no other.
    Sort(SortId),
    /// The host judges every sort.
    Value(V),
    /// The core judges the sorts that have a shape, and the host the others.
    Json(&'a Value, V),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    /// The text says what the protocol allowed instead.
    Refused(String),
}

pub struct HostedMonitor<H: Host> {
    hosted: Arc<HostedProtocol<H>>,
    /// The lock is re-entrant, so a callback that uses the monitor gets an error, not a deadlock.
    state: ReentrantMutex<RefCell<State<H::Value>>>,
}

struct State<V> {
    monitor: Monitor,
    /// The bound payloads, by the slot that the monitor gave each.
    kept: Vec<Option<V>>,
    /// A reused buffer for the bound payloads that one sort reads.
    bound: Vec<V>,
    /// How many roles and sorts the protocol had when last asked. The counts only grow, so a
    /// smaller id is valid and needs no lock on the protocol.
    roles: usize,
    sorts: usize,
}

impl<H: Host> HostedMonitor<H> {
    pub fn new(hosted: Arc<HostedProtocol<H>>) -> Self {
        let monitor = Monitor::new(Arc::clone(&hosted.protocol));
        Self::wrap(hosted, monitor)
    }

    pub fn residual(hosted: Arc<HostedProtocol<H>>, graph: Arc<ResidualGraph>) -> Self {
        Self::wrap(hosted, Monitor::residual(graph))
    }

    fn wrap(hosted: Arc<HostedProtocol<H>>, monitor: Monitor) -> Self {
        let state = State {
            monitor,
            kept: Vec::new(),
            bound: Vec::new(),
            roles: 0,
            sorts: 0,
        };
        let state = ReentrantMutex::new(RefCell::new(state));
        Self { hosted, state }
    }

    #[inline]
    fn locked<T>(&self, body: impl FnOnce(&mut State<H::Value>) -> Result<T>) -> Result<T> {
        let guard = self.state.lock();
        body(&mut *guard.try_borrow_mut().map_err(|_| super::reentered())?)
    }

    pub fn step(&self, action: Action, payload: Payload<H::Value>) -> Result<Outcome> {
        self.locked(|state| {
            state.check_ids(&self.hosted.protocol, action, payload)?;
            if self
                .hosted
                .retry_until_expanded(|| self.try_step(state, action, payload))?
            {
                self.update_kept(state, payload);
                Ok(Outcome::Allowed)
            } else {
                Ok(Outcome::Refused(self.refusal(state, action, payload)))
            }
        })
    }

    pub fn accepting(&self) -> Result<bool> {
        self.locked(|state| {
            self.hosted
                .retry_until_expanded(|| state.monitor.accepting())
        })
    }

    pub fn expected(&self) -> Result<Vec<Expected>> {
        let moves = self.locked(|state| {
            self.hosted
                .retry_until_expanded(|| state.monitor.expected())
        })?;
        let describe = |step| self.hosted.protocol.describe(step);
        Ok(moves.into_iter().map(describe).collect())
    }

    fn try_step(
        &self,
        state: &mut State<H::Value>,
        action: Action,
        payload: Payload<H::Value>,
    ) -> Lazy<bool> {
        let bit = |sort: SortId| 1u64.checked_shl(sort.0).unwrap_or(0);
        let object = bit(self.hosted.object);
        let (known, matching) = match payload {
            Payload::Sort(sort) => (u64::MAX, object | bit(sort)),
            _ => (object, object),
        };
        let mut step = state.monitor.step(action, Verdicts { known, matching })?;
        while let Step::NeedsSort(sort) = step {
            let matches = self.matches_sort(state, sort.base(), payload)?;
            step = state.monitor.answer(matches)?;
        }
        Ok(step == Step::Allowed)
    }

    fn matches_sort(
        &self,
        state: &mut State<H::Value>,
        sort: SortId,
        payload: Payload<H::Value>,
    ) -> Result<bool> {
        let hosted = &self.hosted;
        let reads = state.monitor.reads();
        let undecided = |why| {
            let label = hosted.protocol.sort_label(sort);
            Error::invalid(format!("The sort \"{label:.80}\" {why}."))
        };
        let value = match (payload, hosted.shapes.get(&sort)) {
            _ if sort == hosted.object => return Ok(true),
            (Payload::Sort(given), _) if reads.is_empty() => return Ok(given == sort),
            (Payload::Sort(_), _) => {
                return Err(undecided(
                    "reads a bound payload, so the step needs a value",
                ));
            }
            (Payload::Json(json, _), Some(shape)) => return Ok(shape.fits(json)),
            (Payload::Json(_, value) | Payload::Value(value), _) => value,
        };
        state.bound.clear();
        for &slot in reads {
            let kept = state.kept.get(slot as usize).copied().flatten();
            let missing = || undecided("reads a bound payload that was stepped without a value");
            state.bound.push(kept.ok_or_else(missing)?);
        }
        let verdict = hosted.host.matches(sort, value, &state.bound);
        verdict.ok_or_else(|| undecided("needs a matches callback, and the host has none"))
    }

    /// Keeps the payload if the step bound it, and releases those that nothing can read any more.
    fn update_kept(&self, state: &mut State<H::Value>, payload: Payload<H::Value>) {
        let host = &self.hosted.host;
        if let (Some(slot), Payload::Value(value) | Payload::Json(_, value)) =
            (state.monitor.stored(), payload)
        {
            let slot = slot as usize;
            state.kept.resize(state.kept.len().max(slot + 1), None);
            state.kept[slot] = Some(host.keep(value));
        }
        for &slot in state.monitor.freed() {
            if let Some(kept) = state.kept.get_mut(slot as usize).and_then(Option::take) {
                host.release(kept);
            }
        }
    }

    #[cold]
    fn refusal(
        &self,
        state: &mut State<H::Value>,
        action: Action,
        payload: Payload<H::Value>,
    ) -> String {
        let protocol = &self.hosted.protocol;
        let (from, to) = (
            protocol.role_name(action.from),
            protocol.role_name(action.to),
        );
        let sort = match payload {
            Payload::Sort(sort) if action.kind.has_payload() => {
                format!(" of {}", protocol.sort_label(sort))
            }
            _ => String::new(),
        };
        let kind = action.kind.name();
        let mut text = format!("The protocol does not allow a {kind}{sort} on {from} → {to} here.");
        // The refusal stands even if what is expected cannot be worked out.
        let Ok(moves) = self
            .hosted
            .retry_until_expanded(|| state.monitor.expected())
        else {
            return text;
        };
        text += &expected_text(protocol, &moves);
        let mismatch = |step: &Move| match (*step, payload) {
            (Move::Act(other, Some(sort)), Payload::Json(json, _)) if other == action => {
                let why = self.hosted.shapes.get(&sort)?.explain(json)?;
                Some(format!("\n  not {}: {why}", protocol.sort_label(sort)))
            }
            _ => None,
        };
        text.extend(moves.iter().filter_map(mismatch).take(MAX_LISTED));
        text
    }
}

/// The line of a refusal that lists the first of these moves.
pub(super) fn expected_text(protocol: &Protocol, moves: &[Move]) -> String {
    let mut listed = Vec::from_iter(moves.iter().take(MAX_LISTED).map(|&it| protocol.label(it)));
    match moves.len() {
        0 => listed.push("nothing".to_owned()),
        count if count > MAX_LISTED => listed.push(format!("{} more", count - MAX_LISTED)),
        _ => {}
    }
    format!("\n  expected: {}", listed.join(", "))
}

impl<V> State<V> {
    #[inline]
    fn check_ids(&mut self, protocol: &Protocol, action: Action, it: Payload<V>) -> Result<()> {
        let role = action.from.max(action.to).0 as usize;
        if role >= self.roles {
            self.roles = protocol.role_count();
            check_id("role", role, self.roles)?;
        }
        match it {
            Payload::Sort(sort) if action.kind.has_payload() && sort.0 as usize >= self.sorts => {
                self.sorts = protocol.sort_count();
                check_id("sort", sort.0 as usize, self.sorts)
            }
            _ => Ok(()),
        }
    }
}

impl<H: Host> Drop for HostedMonitor<H> {
    fn drop(&mut self) {
        for kept in self.state.get_mut().get_mut().kept.drain(..).flatten() {
            self.hosted.host.release(kept);
        }
    }
}
