use std::sync::Arc;

use entente::Error;
use entente::lint::{self, Request};
use entente::lts::aldebaran::{self, outline, write};
use entente::lts::{Bounds, Builder, Graph, Limits, minimise};
use entente::protocol::{Halt, Lazy, Protocol};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::machines::random;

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
