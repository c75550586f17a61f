//! A monitor takes wide and long states apart. On long random runs it must agree with a space,
//! which keeps them whole, also when the cache is evicted after every step.

use entente::monitor::Monitor;
use entente::protocol::{Action, Move, SetId, StateSpace};
use fastrand::Rng;

use crate::generate::{Form, Sample, Shape, form, message, sample};
use crate::support::try_step;

const PART: Shape = Shape {
    roles: 6,
    depth: 2,
    width: 2,
    definitions: 0,
    loops: true,
    par: true,
    causal: false,
};

pub fn step_whole(space: &mut StateSpace, set: SetId, action: Action) -> Option<SetId> {
    let sorts = space.sorts(set, action).unwrap();
    space.step(set, action, &sorts).unwrap()
}

pub fn actions(moves: Vec<Move>) -> Vec<Action> {
    let action = |step| match step {
        Move::Act(action, _) => Some(action),
        Move::Wildcard => None,
    };
    moves.into_iter().filter_map(action).collect()
}

/// The number of allowed steps.
fn walk(rng: &mut Rng, sample: &Sample, steps: usize) -> usize {
    let (evicted, all) = (sample.load(), sample.actions());
    evicted.set_cache_budget(if rng.bool() { 0 } else { 1 << 20 });
    let (mut monitor, mut space) = (Monitor::new(evicted), StateSpace::new(sample.load()));
    let (mut set, mut run) = (space.start_set().unwrap(), Vec::new());
    for _ in 0..steps {
        let expected = actions(space.expected(set).unwrap());
        assert_eq!(
            actions(monitor.expected().unwrap()),
            expected,
            "{run:?} in {sample:?}"
        );
        assert_eq!(
            monitor.accepting(),
            space.set_accepting(set),
            "{run:?} in {sample:?}"
        );
        // Favouring one action lets its messages pile up.
        let again = run
            .last()
            .filter(|last| expected.contains(last) && rng.bool());
        let choices = if expected.is_empty() || rng.u8(..5) == 0 {
            &all
        } else {
            &expected
        };
        let action = *again.unwrap_or(&choices[rng.usize(..choices.len())]);
        let next = step_whole(&mut space, set, action);
        assert_eq!(next.is_some(), expected.contains(&action));
        assert_eq!(
            try_step(&mut monitor, action),
            Ok(next.is_some()),
            "{action:?} after {run:?} in {sample:?}"
        );
        set = next.unwrap_or(set);
        run.extend(next.map(|_| action));
        // Ambiguous protocols can have exponentially many states.
        if space.protocol().cache_bytes() > 1 << 19 {
            break;
        }
    }
    run.len()
}

fn check(cases: u64, shape: Shape, root: impl Fn(&mut Rng) -> Form) {
    let one = |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut sample = sample(&mut rng, shape);
        sample.root = root(&mut rng);
        walk(&mut rng, &sample, 50)
    };
    let steps: usize = (0..cases).map(one).sum();
    assert!(steps > 10 * cases as usize, "only {steps} steps");
}

fn star(body: Form) -> Form {
    Form::Star(Box::new(body))
}

fn in_context(rng: &mut Rng, inner: Form) -> Form {
    let (before, after) = (message(rng, PART.roles), form(rng, PART));
    match rng.u8(..4) {
        0 => inner,
        1 => star(inner),
        2 => Form::Par(vec![inner, after]),
        _ => Form::Cat(vec![before, inner, after]),
    }
}

#[test]
fn a_wide_par_is_its_term() {
    let shape = Shape {
        definitions: 1,
        ..PART
    };
    check(150, shape, |rng| {
        let parts = (0..rng.usize(5..9)).map(|_| form(rng, shape)).collect();
        in_context(rng, Form::Par(parts))
    });
}

#[test]
fn rounds_of_a_wide_par_are_their_term() {
    let shape = Shape {
        loops: false,
        depth: 1,
        definitions: 1,
        ..PART
    };
    check(150, shape, |rng| {
        let part = |rng: &mut Rng| {
            if rng.u8(..5) == 0 {
                form(rng, shape)
            } else {
                message(rng, shape.roles)
            }
        };
        let par = |rng: &mut Rng| Form::Par((0..7).map(|_| part(rng)).collect());
        star(Form::Cat((0..rng.usize(1..3)).map(|_| par(rng)).collect()))
    });
}

#[test]
fn a_long_causal_sequence_is_its_term() {
    let shape = Shape { depth: 1, ..PART };
    check(150, shape, |rng| {
        let parts = (0..rng.usize(8..14)).map(|_| form(rng, shape)).collect();
        in_context(rng, Form::Causal(Box::new(Form::Cat(parts))))
    });
}

#[test]
fn messages_in_flight_are_their_term() {
    let shape = Shape {
        loops: false,
        depth: 1,
        ..PART
    };
    check(150, shape, |rng| {
        let round = Form::Cat(vec![Form::Async(0, 1), form(rng, shape), Form::Async(1, 2)]);
        let body = Form::Cat(vec![star(round), Form::Close(0, 1), form(rng, shape)]);
        in_context(rng, Form::Causal(Box::new(body)))
    });
}

#[test]
fn actions_said_to_commute_do() {
    let shape = Shape {
        roles: 4,
        depth: 3,
        causal: true,
        ..PART
    };
    let mut pairs = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let sample = sample(&mut rng, shape);
        let mut space = StateSpace::new(sample.load());
        let (mut set, all) = (space.start_set().unwrap(), sample.actions());
        for _ in 0..6 {
            let enabled = actions(space.expected(set).unwrap());
            for (&a, &b) in enabled.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
                if space.commute(a, b).unwrap() {
                    let after_a = step_whole(&mut space, set, a).unwrap();
                    let both = step_whole(&mut space, after_a, b);
                    let after_b = step_whole(&mut space, set, b);
                    assert_eq!(
                        both.is_some(),
                        after_b.is_some(),
                        "{a:?} {b:?} in {sample:?}"
                    );
                    let other = after_b.and_then(|set| step_whole(&mut space, set, a));
                    let mut next = |set: Option<SetId>| set.map(|set| space.expected(set).unwrap());
                    assert_eq!(next(both), next(other), "{a:?} {b:?} in {sample:?}");
                    pairs += usize::from(both.is_some());
                }
            }
            let Some(action) = rng.choice(enabled) else {
                break;
            };
            set = step_whole(&mut space, set, action).unwrap();
        }
    }
    assert!(pairs > 300, "only {pairs} pairs");
}
