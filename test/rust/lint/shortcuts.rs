//! The builder's shortcuts, against a plain walk through a protocol's states.

use entente::Error;
use entente::lts::{Builder, Edge, Graph, GraphWriter, Label, Limits, bisimilar};
use entente::protocol::{Halt, Protocol, StateId, StateSpace};
use fastrand::Rng;
use serde_json::{Value, json};
use std::sync::Arc;

fn call(name: &str) -> Value {
    json!({"op": "call", "name": name})
}

fn term(rng: &mut Rng, depth: u32) -> Value {
    if depth == 0 || rng.u8(..5) == 0 {
        let to = ["b", "c", "d"][rng.usize(..3)];
        return match rng.u8(..16) {
            0..4 => call(["x", "y"][rng.usize(..2)]),
            4 => call("empty"),
            5 => json!({"op": "alt", "parts": []}),
            6..9 => json!({"op": "async", "from": "a", "to": to}),
            _ => json!({"op": "sync", "from": "a", "to": to}),
        };
    }
    let op = ["cat", "cat", "cat", "alt", "par", "par", "star", "optional"][rng.usize(..8)];
    json!({"op": op, "parts": [term(rng, depth - 1), term(rng, depth - 1)]})
}

fn recursive(seed: u64) -> (Value, Arc<Protocol>) {
    let rng = &mut Rng::with_seed(seed);
    let definitions = json!({"x": term(rng, 2), "y": term(rng, 2), "empty": {"op": "end"}});
    let source = json!({"version": 1, "protocol": term(rng, 2), "definitions": definitions});
    let protocol = Protocol::from_json(source.to_string().as_bytes()).unwrap();
    (source, protocol)
}

/// The machine, with a term for every state, unless it has more than this many.
fn walked(protocol: Arc<Protocol>, most: usize) -> Option<Graph> {
    let mut space = StateSpace::new(protocol);
    space.start().ok()?;
    let mut writer = GraphWriter::new(Limits::new(Some(most)).unwrap());
    while writer.states() < space.len() {
        let state = StateId(writer.states() as u32);
        let mut edges = Vec::new();
        for (step, to) in space.moves(state).ok()? {
            let label = writer.label(&Label::of(space.protocol(), step).0);
            edges.push(Edge { label, to: to.0 });
        }
        writer.push(space.accepting(state).ok()?, &mut edges).ok()?;
    }
    Some(writer.finish())
}

#[test]
fn tracking_the_parts_of_a_par_gives_the_same_machine() {
    let size = |graph: &Graph| {
        let accepting = (0..graph.states()).filter(|&state| graph.accepting(state));
        (graph.states(), graph.all_edges().len(), accepting.count())
    };
    let mut compared = 0;
    for seed in 0..1500 {
        let (source, protocol) = recursive(seed);
        if let Some(walked) = walked(protocol.clone(), 150) {
            protocol.set_cache_budget(2000);
            let mut builder = Builder::new(protocol, Default::default()).unwrap();
            let built = builder.run().unwrap();
            assert_eq!(size(&built), size(&walked), "{source}");
            assert!(bisimilar(&built, &walked), "{source}");
            compared += 1;
        }
    }
    assert!(compared > 700, "only {compared} machines were compared");
}

#[test]
fn only_endless_machines_are_said_to_grow() {
    let (mut growing, mut missed) = (0, 0);
    for seed in 0..1500 {
        let (source, protocol) = recursive(seed);
        let mut space = StateSpace::new(protocol.clone());
        space.start().unwrap();
        let (grows, is_small) = (
            space.grows_for_ever(100_000),
            walked(protocol, 150).is_some(),
        );
        assert!(!(grows && is_small), "{source}");
        growing += usize::from(grows);
        missed += usize::from(!grows && !is_small);
    }
    assert!(growing > 100 && growing > 4 * missed, "{growing}, {missed}");
}

#[test]
fn a_growing_recursion_is_refused_before_the_limit() {
    let ping = json!({"op": "sync", "from": "a", "to": "b"});
    for op in ["cat", "par"] {
        let more = json!({"op": op, "parts": [call("x"), ping]});
        let body = json!({"op": "optional", "parts": [ping, more]});
        let source = json!({"version": 1, "protocol": call("x"), "definitions": {"x": body}});
        let protocol = Protocol::from_json(source.to_string().as_bytes()).unwrap();
        let built = Builder::new(protocol, Default::default()).unwrap().run();
        assert!(matches!(built, Err(Halt::Failed(Error::Limit(it))) if it.contains("recursion")));
    }
}
