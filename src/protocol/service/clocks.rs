//! When the clock of a `within` runs, and what is left of a state once it has run out.
//!
//! A clock runs from the step that makes its body possible. When it runs out, the protocol loses
//! the ways that go through that body. That is a fault only if no other way is left. So
//! `within(reply) | cancel` still allows a `cancel` after the deadline, but no `reply`.

use crate::protocol::causal::service::later_rounds;
use crate::protocol::causal::{may_stop, open, overtake};
use crate::protocol::derive::{Extent, reach};
use crate::protocol::request::Lazy;
use crate::protocol::store::{Store, Terms};
use crate::protocol::term::service::{Features, Form, Within};
use crate::protocol::term::{Flags, Node, Term};
use crate::protocol::walk::{self, Walk, Walked};

/// Under `causal`, how many calls behind unfinished parts are searched for a possible `within`.
const LOOKAHEAD: usize = 16;

/// The state with a clock running for just those bodies that are possible or under way.
pub fn start_clocks(store: &mut Store, state: Term) -> Lazy<Term> {
    if !store.features.contains(Features::WITHIN) {
        return Ok(state);
    }
    walk::run(store, |walk| {
        let mut search = Search {
            before: Vec::new(),
            open_calls: Vec::new(),
            lookahead: LOOKAHEAD,
        };
        search.start(walk, state, false)
    })
}

struct Search {
    /// Under `causal`, the earlier parts, which an action must overtake to be possible.
    before: Vec<Term>,
    open_calls: Vec<Term>,
    lookahead: usize,
}

impl Search {
    fn start(&mut self, walk: &mut Walk<'_>, term: Term, causal: bool) -> Walked<Term> {
        if !walk.store.has(term, Flags::SERVICE | Flags::OPAQUE) {
            return Ok(term);
        }
        let earlier = self.before.len();
        let started = walk.nested(|walk| self.start_node(walk, term, causal));
        self.before.truncate(earlier);
        started
    }

    fn start_all(&mut self, walk: &mut Walk<'_>, parts: &[Term], causal: bool) -> Walked<Terms> {
        let mut started = Terms::new();
        walk.each(parts.len(), |walk, index| {
            started.push(self.start(walk, parts[index], causal)?);
            Ok(())
        })?;
        Ok(started)
    }

    fn start_node(&mut self, walk: &mut Walk<'_>, term: Term, causal: bool) -> Walked<Term> {
        Ok(match walk.store.node(term).clone() {
            Node::Cat(..) => self.start_sequence(walk, term, causal)?,
            Node::Alt(parts) => {
                let parts = self.start_all(walk, &parts, causal)?;
                walk.store.alt(&parts)
            }
            Node::Par(parts) => {
                let parts = self.start_all(walk, &parts, causal)?;
                walk.store.par(&parts)
            }
            Node::Star(body) => {
                let body = self.start(walk, body, causal)?;
                walk.store.star(body)
            }
            Node::Causal(body) => match self.start(walk, body, true)? {
                same if same == body => term,
                body => walk.store.causal(body),
            },
            Node::Bind {
                variable,
                action,
                body,
            } if causal => {
                self.before.push(action);
                let body = self.start(walk, body, causal)?;
                walk.store.intern(Node::Bind {
                    variable,
                    action,
                    body,
                })
            }
            Node::Call { .. } | Node::Remainder { .. } => self.start_call(walk, term, causal)?,
            Node::Service(form) => match *form {
                Form::Within(within) => self.start_within(walk, within, causal)?,
                _ => term,
            },
            _ => term,
        })
    }

    fn start_sequence(
        &mut self,
        walk: &mut Walk<'_>,
        mut rest: Term,
        causal: bool,
    ) -> Walked<Term> {
        let mut parts = Terms::new();
        while walk.store.has(rest, Flags::SERVICE | Flags::OPAQUE) {
            let (head, tail) = walk.store.uncons(rest);
            parts.push(self.start(walk, head, causal)?);
            rest = tail;
            // Whether an action may follow a `per-key` is up to its runs, which no term shows.
            if has_per_key(walk, head)? || !(causal || may_stop(walk, head)?) {
                rest = later_rounds(walk, rest)?;
                break;
            }
            self.before.extend(causal.then_some(head));
        }
        Ok(walk.store.cat_all(&parts, rest))
    }

    fn start_call(&mut self, walk: &mut Walk<'_>, call: Term, causal: bool) -> Walked<Term> {
        if self.open_calls.contains(&call) || !self.before.is_empty() && self.lookahead == 0 {
            return Ok(call);
        }
        // This also bounds a recursion that has no action.
        may_stop(walk, call)?;
        self.lookahead -= usize::from(!self.before.is_empty());
        let body = open(walk, call)?;
        self.open_calls.push(call);
        let started = self.start(walk, body, causal);
        self.open_calls.pop();
        started.map(|started| if started == body { call } else { started })
    }

    fn start_within(&mut self, walk: &mut Walk<'_>, mut it: Within, causal: bool) -> Walked<Term> {
        if !it.expired && may_stop(walk, it.body)? {
            return self.start(walk, it.body, causal);
        }
        if !it.entered && !self.is_possible(walk, it.body)? {
            (it.clock, it.expired) = (Term::NONE, false);
        } else if it.clock == Term::NONE {
            it.clock = walk.store.fresh_slot();
        }
        it.body = self.start(walk, it.body, causal)?;
        Ok(walk.store.service(Form::Within(it)))
    }

    /// Whether some first action of a body can overtake all that comes before it.
    fn is_possible(&self, walk: &mut Walk<'_>, body: Term) -> Walked<bool> {
        if self.before.is_empty() {
            return Ok(true);
        }
        'actions: for action in reach(walk, body, Extent::Ever)?.actions {
            for &earlier in &self.before {
                if overtake(walk, earlier, action)?.1.is_none() {
                    continue 'actions;
                }
            }
            let (edges, _) = overtake(walk, body, action)?;
            let is_bound = |term| !walk.store.has(term, Flags::READS_UNBOUND);
            if (edges.iter()).any(|it| is_bound(it.guard.env) && is_bound(it.guard.route())) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_per_key(walk: &mut Walk<'_>, part: Term) -> Walked<bool> {
    if !walk.store.has(part, Flags::SERVICE | Flags::OPAQUE) {
        return Ok(false);
    }
    Ok(reach(walk, part, Extent::Next)?.keyed)
}

/// Whether a state has a way on that misses no deadline. The late ways stay in the state, so that
/// their actions are reported as late, and not as unexpected.
pub fn in_time(store: &mut Store, state: Term) -> Lazy<bool> {
    if !store.has(state, Flags::EXPIRED) {
        return Ok(true);
    }
    walk::run(store, |walk| has_timely_way(walk, state))
}

fn has_timely_way(walk: &mut Walk<'_>, term: Term) -> Walked<bool> {
    let parts: Terms = match walk.store.node(term) {
        _ if !walk.store.has(term, Flags::EXPIRED) => return Ok(true),
        Node::Cat(..) => walk.store.sequence(term),
        Node::Alt(parts) | Node::Par(parts) => parts[..].into(),
        Node::Causal(body) | Node::Bind { body, .. } => [*body][..].into(),
        Node::Service(form) => match **form {
            Form::Within(it) if !it.expired => [it.body][..].into(),
            _ => return Ok(false),
        },
        // A loop need not go round again.
        _ => return Ok(true),
    };
    let mut timely = 0;
    for &part in &parts {
        timely += usize::from(walk.nested(|walk| has_timely_way(walk, part))?);
    }
    Ok(match walk.store.node(term) {
        Node::Alt(_) => timely > 0,
        _ => timely == parts.len(),
    })
}
