//! Comparing and minimising machines, against naive references.

use entente::Error;
use entente::lts::aldebaran::write;
use entente::lts::{
    Graph, Label, Limits, bisimilar, determinise, difference, find_bisimilar_state, minimise, view,
};
use fastrand::Rng;

use crate::machines::{LABELS, after, chain, machine, random, words};

/// The greatest bisimulation between two machines, by striking out pairs.
fn naive(a: &Graph, b: &Graph, stopping_counts: bool) -> Vec<(u32, u32)> {
    let mut pairs: Vec<_> = (0..a.states())
        .flat_map(|s| (0..b.states()).map(move |t| (s, t)))
        .collect();
    pairs.retain(|&(s, t)| !stopping_counts || a.accepting(s) == b.accepting(t));
    loop {
        let before = pairs.clone();
        pairs.retain(|&(s, t)| {
            let alike = |x: &entente::lts::Edge, y: &entente::lts::Edge| {
                a.label(x.label) == b.label(y.label) && before.contains(&(x.to, y.to))
            };
            a.edges(s)
                .iter()
                .all(|x| b.edges(t).iter().any(|y| alike(x, y)))
                && b.edges(t)
                    .iter()
                    .all(|y| a.edges(s).iter().any(|x| alike(x, y)))
        });
        if pairs == before {
            return pairs;
        }
    }
}

/// Whether the run is allowed, and whether it may stop.
fn fate(graph: &Graph, run: &[Label]) -> (bool, bool) {
    let states = after(graph, run);
    (
        !states.is_empty(),
        states.iter().any(|&s| graph.accepting(s)),
    )
}

#[test]
fn bisimilarity_agrees_with_its_definition() {
    let mut rng = Rng::with_seed(3);
    let mut alike = 0;
    for round in 0..5000 {
        let [a, b] = [(); 2].map(|()| random(&mut rng, 7, 1 + round % 2));
        let expected = naive(&a, &b, false).contains(&(a.start(), b.start()));
        assert_eq!(bisimilar(&a, &b), expected, "{}{}", write(&a), write(&b));
        let first_twin = naive(&a, &b, true)
            .into_iter()
            .find(|pair| pair.1 == b.start());
        assert_eq!(find_bisimilar_state(&a, &b), first_twin.map(|pair| pair.0));
        alike += usize::from(expected && a.states() > 1);
    }
    assert!(alike > 100, "only {alike} bisimilar pairs");
}

#[test]
fn the_minimal_machine_has_the_same_runs_and_no_spare_state() {
    let mut rng = Rng::with_seed(4);
    let words = words(2, 6);
    for _ in 0..300 {
        let graph = random(&mut rng, 5, 2);
        let least = minimise(&graph, Limits::DEFAULT).unwrap();
        for word in &words {
            assert_eq!(fate(&least, word), fate(&graph, word));
            assert!(after(&least, word).len() <= 1);
        }
        assert!(naive(&least, &least, true).iter().all(|(s, t)| s == t));
    }
}

#[test]
fn a_difference_is_a_shortest_one() {
    let mut rng = Rng::with_seed(5);
    let words = words(2, 7);
    for _ in 0..1000 {
        let [old, new] = [(); 2].map(|()| random(&mut rng, 3, 2));
        let same = |label| {
            (0..)
                .zip(new.labels())
                .filter(move |l| l.1 == label)
                .map(|l| l.0)
        };
        let cover: Vec<_> = old
            .labels()
            .iter()
            .map(|l| vec![same(l).collect()])
            .collect();
        let differs = |word: &[Label]| {
            let (before, now) = (fate(&old, word), fate(&new, word));
            (before.0 && !now.0) || (before.1 && !now.1)
        };
        let found = difference(&old, &new, &cover, Limits::DEFAULT).unwrap();
        let shortest = words.iter().find(|word| differs(word));
        assert_eq!(found.as_ref().map(|d| d.run.len()), shortest.map(Vec::len));
        if let Some(found) = found {
            let run: Vec<Label> = found.run.iter().map(|s| old.label(s.0).clone()).collect();
            assert!(differs(&run));
            assert_eq!(found.refused, !fate(&new, &run).0);
        }
    }
}

#[test]
fn a_view_keeps_what_the_role_does_and_sees_closed() {
    let all: Vec<_> = (0..)
        .zip(LABELS)
        .map(|(s, label)| (s, label, s + 1))
        .collect();
    let seen = view(&machine(&all, &[6]), "c", Limits::DEFAULT).unwrap();
    let expected = "des (0,3,4)\n(0,\"?(b,c)\",1)\n(1,\"C(b,c)\",2)\n(2,\"‽(T,c,d)\",3)\n";
    assert_eq!(write(&seen), expected);
}

#[test]
fn long_chains_are_told_apart() {
    let (long, longer) = (chain(100_000), chain(100_001));
    assert!(bisimilar(&long, &long));
    assert!(!bisimilar(&long, &longer));
}

#[test]
fn a_subset_explosion_meets_the_limit() {
    let [a, b, ..] = LABELS;
    let mut transitions = vec![(0, a, 0), (0, b, 0), (0, a, 1)];
    transitions.extend((1..40).flat_map(|s| [(s, a, s + 1), (s, b, s + 1)]));
    let result = determinise(
        &machine(&transitions, &[40]),
        Limits::new(Some(1000)).unwrap(),
    );
    assert!(matches!(result, Err(Error::Limit(message)) if message.contains("1000 states")));
}
