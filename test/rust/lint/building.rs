//! Building a protocol's whole state machine, and the limits on its size.

use std::collections::BTreeSet;
use std::sync::Arc;

use entente::Error;
use entente::lint::{self, Request};
use entente::lts::aldebaran::{self, outline, write};
use entente::lts::{Bounds, Builder, Graph, Label, Limits, minimise};
use entente::monitor::{Monitor, Step, Verdicts};
use entente::protocol::{Halt, Kind, Lazy, Move, Protocol};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::machines::{after, random};

fn protocol(term: &Value) -> Arc<Protocol> {
    let text = json!({"version": 1, "protocol": term}).to_string();
    Protocol::from_json(text.as_bytes()).unwrap()
}

fn build(protocol: Arc<Protocol>, bounds: Value) -> Lazy<Graph> {
    let bounds: Bounds = serde_json::from_value(bounds).unwrap();
    Builder::new(protocol, bounds)?.run()
}

#[test]
fn a_queue_is_refused_until_it_is_bounded() {
    let message = json!({"op": "async", "from": "p", "to": "q"});
    let queue = protocol(&json!({"op": "causal", "parts": [{"op": "star", "parts": [message]}]}));
    let unbounded = build(queue.clone(), json!({"max-states": 50}));
    assert!(
        matches!(unbounded, Err(Halt::Failed(Error::Limit(text))) if text.contains("50 states"))
    );
    let endless = build(queue.clone(), json!({}));
    assert!(
        matches!(endless, Err(Halt::Failed(Error::Limit(text))) if text.contains("1000 messages"))
    );
    let bounded = build(queue, json!({"in-flight": 3})).unwrap();
    assert_eq!(minimise(&bounded, Limits::DEFAULT).unwrap().states(), 4);
    // A put that waits for room comes after a take by another role, but only because of the bound.
    assert!(lint::check(&bounded, &Request::default()).unwrap().results["causality"].verdict);
}

#[test]
fn a_file_becomes_a_protocol_with_the_same_runs() {
    let mut rng = Rng::with_seed(8);
    let least = |graph: &Graph| write(&minimise(graph, Limits::DEFAULT).unwrap());
    for _ in 0..200 {
        let graph = random(&mut rng, 5, 6);
        let built = build(aldebaran::protocol(&write(&graph)).unwrap(), json!({})).unwrap();
        assert_eq!(least(&built), least(&graph), "{}", outline(&graph));
    }
}

#[test]
fn a_foreign_label_is_no_protocol() {
    let error = aldebaran::protocol("des (0,1,2)\n(0,tau,1)").err().unwrap();
    assert!(error.message().contains("\"tau\" is no action"));
}

const PAIRS: [(&str, &str); 3] = [("a", "b"), ("b", "c"), ("d", "e")];

fn term(rng: &mut Rng, depth: u32) -> Value {
    if depth == 0 || rng.u8(..5) == 0 {
        let (op, (from, to)) = (
            ["sync", "async", "async", "close"][rng.usize(..4)],
            PAIRS[rng.usize(..3)],
        );
        return json!({"op": op, "from": from, "to": to});
    }
    let op = ["cat", "alt", "par", "par", "star", "optional"][rng.usize(..6)];
    let parts = Vec::from_iter((0..rng.u8(1..4)).map(|_| term(rng, depth - 1)));
    json!({"op": op, "parts": parts})
}

/// Walks a machine beside a monitor. They must agree, but for puts past the bound.
fn walk_beside_a_monitor(rng: &mut Rng, source: &Value, bound: Option<usize>) {
    let protocol = protocol(source);
    protocol.set_cache_budget(2000);
    let mut bounds = json!({"max-states": 2000});
    bounds["in-flight"] = json!(bound);
    let graph = match build(protocol.clone(), bounds) {
        Err(Halt::Failed(Error::Limit(_))) => return,
        graph => graph.unwrap(),
    };
    let mut monitor = Monitor::new(protocol.clone());
    let mut run: Vec<Label> = Vec::new();
    for _ in 0..12 {
        let states = after(&graph, &run);
        let accepting = states.iter().any(|&state| graph.accepting(state));
        assert_eq!(accepting, monitor.accepting().unwrap(), "{source} {run:?}");
        let count = |kind, like: &Label| {
            let same =
                |label: &&Label| (label.kind(), label.channel()) == (Some(kind), like.channel());
            run.iter().filter(same).count()
        };
        let full = |label: &Label| {
            let queued = count(Kind::Send, label) - count(Kind::Receive, label);
            label.kind() == Some(Kind::Send) && Some(queued) == bound
        };
        let expected = monitor.expected().unwrap().into_iter();
        let mut expected: Vec<_> = expected
            .map(|step| (Label::of(&protocol, step).0, step))
            .collect();
        expected.retain(|(label, _)| !full(label));
        let edges = states.iter().flat_map(|&state| graph.edges(state));
        let offered: BTreeSet<&Label> = edges.map(|edge| graph.label(edge.label)).collect();
        assert_eq!(
            offered,
            expected.iter().map(|e| &e.0).collect(),
            "{source} {run:?}"
        );
        let Some((label, Move::Act(action, _))) = rng.choice(expected) else {
            return;
        };
        let (known, matching) = (u64::MAX, u64::MAX);
        assert_eq!(
            monitor.step(action, Verdicts { known, matching }),
            Ok(Step::Allowed)
        );
        run.push(label);
    }
}

#[test]
fn a_machine_allows_what_a_monitor_does() {
    let mut rng = Rng::with_seed(9);
    for _ in 0..400 {
        let source = term(&mut rng, 3);
        walk_beside_a_monitor(&mut rng, &source, None);
    }
}

#[test]
fn a_bound_leaves_out_just_the_puts_that_pass_it() {
    let mut rng = Rng::with_seed(10);
    for round in 0..300 {
        let source = json!({"op": "causal", "parts": [term(&mut rng, 2), term(&mut rng, 1)]});
        walk_beside_a_monitor(&mut rng, &source, Some(1 + round % 2));
    }
}
