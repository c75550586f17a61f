//! The actions of a repeated `par` that are said to commute, against all the protocol's states.

use std::collections::BTreeSet;

use entente::protocol::{Protocol, SetId, StateSpace};
use fastrand::Rng;
use serde_json::json;

use crate::walks::{actions, step_whole};

#[test]
fn actions_said_to_commute_in_a_repeated_par_do() {
    let mut pairs = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let any_pair =
            |rng: &mut Rng| json!({"op": "sync", "from": "a", "to": rng.u8(..6).to_string()});
        let mut part = |part: u8| {
            let mut step = |op| {
                let to = 3 * part + rng.u8(..3);
                json!({"op": op, "from": "a", "to": to.to_string()})
            };
            let steps = [step("sync"), step("async"), step("sync")];
            let [inner, outer] =
                [(); 2].map(|()| ["cat", "cat", "alt", "star", "par"][rng.usize(..5)]);
            let mut parts = [json!({"op": inner, "parts": steps[..2]}), steps[2].clone()];
            rng.shuffle(&mut parts);
            json!({"op": outer, "parts": parts})
        };
        let par = json!({"op": "par", "parts": [part(0), part(1)]});
        let again = json!({"op": "call", "name": "x"});
        let body = match rng.u8(..5) {
            0 => json!({"op": "star", "parts": [par]}),
            1 => {
                json!({"op": "plus", "parts": [par, {"op": "optional", "parts": [any_pair(rng)]}]})
            }
            2 => json!({"op": "cat", "parts": [par, again]}),
            3 => {
                json!({"op": "alt", "parts": [any_pair(rng), {"op": "cat", "parts": [par, again]}]})
            }
            _ => json!({"op": "par", "parts": [any_pair(rng), {"op": "star", "parts": [par]}]}),
        };
        let source = json!({"version": 1, "protocol": again, "definitions": {"x": body}});
        let mut space =
            StateSpace::new(Protocol::from_json(source.to_string().as_bytes()).unwrap());
        let (mut sets, mut all) = (vec![space.start_set().unwrap()], BTreeSet::new());
        let mut next = 0;
        while let Some(&set) = sets.get(next) {
            next += 1;
            for action in actions(space.expected(set).unwrap()) {
                all.insert(action);
                let to = step_whole(&mut space, set, action);
                sets.extend(to.filter(|to| !sets.contains(to)));
            }
        }
        for (&a, &b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            if !space.commute(a, b).unwrap() {
                continue;
            }
            pairs += 1;
            for &set in &sets {
                let Some(after_a) = step_whole(&mut space, set, a) else {
                    continue;
                };
                let after_b = step_whole(&mut space, set, b);
                let both = step_whole(&mut space, after_a, b);
                assert_eq!(both.is_some(), after_b.is_some(), "{a:?} {b:?} in {source}");
                let other = after_b.and_then(|set| step_whole(&mut space, set, a));
                let mut future = |set: Option<SetId>| {
                    set.map(|set| (space.expected(set), space.set_accepting(set)))
                };
                assert_eq!(future(both), future(other), "{a:?} {b:?} in {source}");
            }
        }
    }
    assert!(pairs > 1000, "only {pairs} pairs");
}
