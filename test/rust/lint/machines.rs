//! Small machines for the tests.

use entente::lts::{Edge, Graph, Label};
use fastrand::Rng;

pub const LABELS: [&str; 6] = [
    "‽(T,a,b)",
    "!(T,b,c)",
    "?(b,c)",
    "C(a,b)",
    "C(b,c)",
    "‽(T,c,d)",
];

pub fn machine(transitions: &[(u32, &str, u32)], accepting: &[u32]) -> Graph {
    let labels: Vec<Label> = transitions.iter().map(|t| Label::parse(t.1)).collect();
    let numbered = transitions.iter().zip(0..);
    let edges = numbered.map(|(&(from, _, to), label)| (from, Edge { label, to }));
    Graph::from_transitions(0, &labels, edges.collect(), |s, _| accepting.contains(&s)).unwrap()
}

/// Up to `states` states, over the first `labels` labels. It may be nondeterministic or stuck.
pub fn random(rng: &mut Rng, states: u32, labels: usize) -> Graph {
    let states = rng.u32(1..=states);
    let transitions: Vec<_> = (0..rng.u32(0..=3 * states))
        .map(|_| {
            (
                rng.u32(..states),
                LABELS[rng.usize(..labels)],
                rng.u32(..states),
            )
        })
        .collect();
    let accepting: Vec<u32> = (0..states).filter(|_| rng.u8(..4) == 0).collect();
    machine(&transitions, &accepting)
}

pub fn chain(length: u32) -> Graph {
    let transitions: Vec<_> = (0..length).map(|s| (s, LABELS[0], s + 1)).collect();
    machine(&transitions, &[length])
}

/// The states that a run may lead to.
pub fn after(graph: &Graph, run: &[Label]) -> Vec<u32> {
    run.iter().fold(vec![graph.start()], |states, label| {
        let edges = states.iter().flat_map(|&state| graph.edges(state));
        let mut next: Vec<u32> = edges
            .filter(|e| graph.label(e.label) == label)
            .map(|e| e.to)
            .collect();
        next.sort_unstable();
        next.dedup();
        next
    })
}

/// Every sequence of up to `length` of the first `labels` labels, shortest first.
pub fn words(labels: usize, length: usize) -> Vec<Vec<Label>> {
    let mut words = vec![Vec::new()];
    let mut next = 0;
    while words[next].len() < length {
        for label in &LABELS[..labels] {
            words.push([&words[next][..], &[Label::parse(label)]].concat());
        }
        next += 1;
    }
    words
}
