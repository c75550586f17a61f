//! Derivatives under `causal`, where an action may overtake earlier actions of other roles.
//!
//! Deriving a term by an action gives two results here. The first is the ways in which the term
//! takes the action itself. The second is what is left of the term if the action overtakes it,
//! which is those of its complete runs that the action need not wait for.
//!
//! Example: in `(a→b | c→d); c→e`, the action `c→e` may go first. It must wait for `c→d`, which
//! has the same sender, so overtaking the choice also decides it. What is left is `a→b`.

mod may_stop;
mod recursion;
pub mod replicas;
pub mod service;

use super::action::{Action, Kind};
use super::store::{Key, Mode, Terms};
use super::term::binding::{Rewrite, UNBOUND};
use super::term::{Edge, Node, Term};
use super::walk::edges::{Edges, Outcome, derive_bind, derive_leaf, retarget};
use super::walk::rewrite::rewrite;
use super::walk::{Walk, Walked};
pub use may_stop::may_stop;
use recursion::overtake_call;
pub use recursion::{open, open_for};
use service::later_rounds;

/// The causal derivative of a term.
pub fn overtake(walk: &mut Walk<'_>, term: Term, action: Action) -> Walked<Outcome> {
    if walk.store.summary(term).lanes & action.lanes() == 0 {
        return Ok((Edges::new(), Some(term)));
    }
    let node = walk.store.node(term);
    if let Node::Constant | Node::Act(..) = node {
        let passes = match *node {
            Node::Act(own, _) => action.may_overtake(own),
            _ => term == Term::WILDCARD,
        };
        return Ok((derive_leaf(term, node, action), passes.then_some(term)));
    }
    let key = Key::new(term, walk.history, action, Mode::Causal);
    if let Some(&derived) = walk.store.caches.derived.get(&key) {
        return Ok((walk.store.edges(derived).into(), derived.overtaken));
    }
    let cycles = walk.cycles;
    let (edges, overtaken) = walk.nested(|walk| overtake_node(walk, term, action))?;
    let edges = merge(walk, edges)?;
    if walk.cycles == cycles {
        walk.store.remember(key, &edges, overtaken);
    }
    Ok((edges, overtaken))
}

/// Joins the edges that have the same guard into one edge to a choice. Otherwise each message in
/// flight with an open choice would double the state. Instances of a `bind` stay apart, since their
/// payloads differ.
fn merge(walk: &mut Walk<'_>, mut edges: Edges) -> Walked<Edges> {
    walk.spend(edges.len())?;
    edges.sort_unstable();
    edges.dedup();
    let alike = |a: &Edge, b: &Edge| a.guard == b.guard && a.guard.env == Term::NONE;
    let join = |group: &[Edge]| {
        let targets: Terms = group.iter().map(|edge| edge.to).collect();
        let to = walk.store.alt(&targets);
        Edge { to, ..group[0] }
    };
    Ok(edges.chunk_by(alike).map(join).collect())
}

fn overtake_node(walk: &mut Walk<'_>, term: Term, action: Action) -> Walked<Outcome> {
    match walk.store.node(term).clone() {
        Node::Cat(..) => overtake_cat(walk, term, action),
        Node::Alt(parts) => {
            let (mut edges, mut left) = (Edges::new(), Terms::new());
            walk.each(parts.len(), |walk, index| {
                let (own, overtaken) = overtake(walk, parts[index], action)?;
                edges.extend(own);
                left.extend(overtaken);
                Ok(())
            })?;
            Ok((edges, (!left.is_empty()).then(|| walk.store.alt(&left))))
        }
        Node::Replicas(group) => replicas::overtake_replicas(walk, group, action),
        Node::Par(mut parts) => {
            if let Some(grouped) = replicas::recognise(walk, &parts)? {
                let grouped = walk.store.par(&grouped);
                return overtake_through(walk, term, grouped, action);
            }
            let (mut edges, mut left) = (Edges::new(), Terms::new());
            walk.each(parts.len(), |walk, index| {
                let (own, overtaken) = overtake(walk, parts[index], action)?;
                let within = |edge: Edge| walk.store.par_with(&mut parts, index, edge.to);
                edges.extend(retarget(own, within));
                left.extend(overtaken);
                Ok(())
            })?;
            let all = left.len() == parts.len();
            Ok((edges, all.then(|| walk.store.par(&left))))
        }
        Node::Service(form) => service::overtake_form(walk, *form, action),
        Node::Star(body) => overtake_star(walk, term, body, action),
        Node::Causal(body) => overtake_through(walk, term, body, action),
        Node::Bind {
            variable,
            action: binder,
            body,
        } => overtake_bind(walk, term, (variable, binder, body), action),
        _ => overtake_call(walk, term, action),
    }
}

/// The outcome of `inner`, a term with the same runs as `outer`. If it is overtaken unchanged, it
/// stays `outer`.
fn overtake_through(
    walk: &mut Walk<'_>,
    outer: Term,
    inner: Term,
    action: Action,
) -> Walked<Outcome> {
    let (edges, overtaken) = overtake(walk, inner, action)?;
    let keep_name = |left| if left == inner { outer } else { left };
    Ok((edges, overtaken.map(keep_name)))
}

fn overtake_cat(walk: &mut Walk<'_>, term: Term, action: Action) -> Walked<Outcome> {
    let ahead = walk.ahead;
    let outcome = overtake_parts(walk, term, action);
    walk.ahead = ahead;
    outcome
}

fn overtake_parts(walk: &mut Walk<'_>, mut rest: Term, action: Action) -> Walked<Outcome> {
    let (mut edges, mut passed) = (Edges::new(), Terms::new());
    while walk.store.summary(rest).lanes & action.lanes() != 0 {
        walk.spend(1)?;
        let (head, tail) = walk.store.uncons(rest);
        let (own, overtaken) = overtake(walk, head, action)?;
        for Edge { guard, to } in own {
            walk.spend(passed.len())?;
            let after = walk.store.cat(to, tail);
            let to = walk.store.cat_all(&passed, after);
            edges.push(Edge { guard, to });
        }
        match overtaken {
            None => return Ok((edges, None)),
            Some(Term::END) => {}
            Some(left) => {
                passed.push(left);
                walk.ahead += 1;
            }
        }
        rest = tail;
    }
    Ok((edges, Some(walk.store.cat_all(&passed, rest))))
}

fn overtake_star(walk: &mut Walk<'_>, term: Term, body: Term, action: Action) -> Walked<Outcome> {
    if let Some(queues) = fan_in(walk, body) {
        return overtake_through(walk, term, queues, action);
    }
    let (edges, overtaken) = overtake(walk, body, action)?;
    let rounds = walk.store.star(overtaken.unwrap_or(Term::END));
    let (earlier, later) = (later_rounds(walk, rounds)?, later_rounds(walk, term)?);
    let edges = retarget(edges, |edge| {
        let after = walk.store.cat(edge.to, later);
        // The action may belong to a later round, having overtaken earlier `rounds`. If those share
        // no role with the rest of its round, the loop that follows covers them.
        if walk.store.summary(rounds).lanes & walk.store.summary(edge.to).lanes == 0 {
            after
        } else {
            walk.store.cat(earlier, after)
        }
    });
    Ok((edges, Some(rounds)))
}

/// Turns `(a→c | b→c)*` into `a→c* ∥ b→c*`, for buffered messages to one receiver. As written, the
/// loop would need a state for every order in which the messages may be received.
fn fan_in(walk: &mut Walk<'_>, body: Term) -> Option<Term> {
    let Node::Alt(branches) = walk.store.node(body) else {
        return None;
    };
    let message = |&branch: &Term| {
        let (head, tail) = walk.store.uncons(branch);
        let (&Node::Act(send, _), &Node::Act(take, _)) =
            (walk.store.node(head), walk.store.node(tail))
        else {
            return None;
        };
        let queued = (send.kind, take.kind) == (Kind::Send, Kind::Receive)
            && (send.from, send.to) == (take.from, take.to)
            && send.from != send.to;
        queued.then_some((send, branch))
    };
    let mut messages: Vec<_> = branches.iter().map(message).collect::<Option<_>>()?;
    messages.sort_unstable();
    let (first, last) = (messages.first()?.0, messages.last()?.0);
    if first == last || messages.iter().any(|(send, _)| send.to != first.to) {
        return None;
    }
    let queue = |group: &[(Action, Term)]| {
        let branches: Terms = group.iter().map(|&(_, branch)| branch).collect();
        let choice = walk.store.alt(&branches);
        walk.store.star(choice)
    };
    let queues: Terms = messages.chunk_by(|a, b| a.0 == b.0).map(queue).collect();
    Some(walk.store.par(&queues))
}

fn overtake_bind(
    walk: &mut Walk<'_>,
    term: Term,
    (variable, binder, body): (u32, Term, Term),
    action: Action,
) -> Walked<Outcome> {
    if overtake(walk, binder, action)?.1.is_none() {
        return Ok((derive_bind(walk, term, action)?, None));
    }
    walk.ahead += 1;
    let outcome = overtake(walk, body, action);
    walk.ahead -= 1;
    let (all, overtaken) = outcome?;
    // An action whose sort or route reads the payload cannot go before it.
    let mut edges = Edges::new();
    for edge in all {
        let (env, route) = (edge.guard.env, edge.guard.route());
        if !walk.store.bindings(env).contains(&(variable, UNBOUND))
            && rewrite(walk, route, Rewrite::Assign { variable, slot: 0 })? == route
        {
            edges.push(edge);
        }
    }
    let mut rebind = |body| {
        walk.store.intern(Node::Bind {
            variable,
            action: binder,
            body,
        })
    };
    let edges = retarget(edges, |edge| rebind(edge.to));
    Ok((edges, overtaken.map(rebind)))
}
