//! The core against sets of whole runs, with `causal` done by swapping neighbours.

use std::collections::BTreeSet;

use entente::protocol::{Action, Kind, Move, RoleId, SetId, StateSpace};
use fastrand::Rng;

use crate::generate::{Form, Sample, Shape, form, message, numbered, sample};

const LONGEST: usize = 6;

type Run = Vec<Action>;
type Runs = BTreeSet<Run>;

fn actors(action: Action) -> Vec<RoleId> {
    match action.kind {
        Kind::Sync => vec![action.from, action.to],
        Kind::Send | Kind::Close => vec![action.from],
        Kind::Receive => vec![action.to],
    }
}

fn never_takes_early(run: &[Action]) -> bool {
    (0..run.len())
        .filter(|&at| run[at].kind == Kind::Receive)
        .all(|at| {
            let count = |kind| {
                run[..=at]
                    .iter()
                    .filter(|&&it| it == Action { kind, ..run[at] })
                    .count()
            };
            count(Kind::Receive) <= count(Kind::Send)
        })
}

fn swapped(mut runs: Runs) -> Runs {
    let mut todo: Vec<Run> = runs.iter().cloned().collect();
    while let Some(run) = todo.pop() {
        for at in 1..run.len() {
            let mut other = run.clone();
            other.swap(at - 1, at);
            let shared = actors(run[at])
                .iter()
                .any(|it| actors(run[at - 1]).contains(it));
            if !shared && never_takes_early(&other) && runs.insert(other.clone()) {
                todo.push(other);
            }
        }
    }
    runs
}

fn shuffles(left: &[Action], right: &[Action]) -> Vec<Run> {
    if left.is_empty() || right.is_empty() {
        return vec![[left, right].concat()];
    }
    let from = |first: &[Action], other| {
        let rests = shuffles(&first[1..], other).into_iter();
        rests
            .map(|rest| [&first[..1], &rest].concat())
            .collect::<Vec<_>>()
    };
    [from(left, right), from(right, left)].concat()
}

struct Reference<'a> {
    sample: &'a Sample,
    /// Whether the parts of a `par` under `causal` are reordered before they are interleaved.
    inside_par: bool,
}

impl Reference<'_> {
    /// The complete runs of at most `room` actions.
    fn runs(&self, form: &Form, room: usize, causal: bool) -> Runs {
        let only = |run: Run| Runs::from_iter([run].into_iter().filter(|it| it.len() <= room));
        match *form {
            Form::Sync(from, to) => only(vec![numbered(Kind::Sync, from, to)]),
            Form::Close(from, to) => only(vec![numbered(Kind::Close, from, to)]),
            Form::Async(from, to) => only(
                [Kind::Send, Kind::Receive]
                    .map(|it| numbered(it, from, to))
                    .into(),
            ),
            Form::Alt(ref parts) => parts
                .iter()
                .flat_map(|it| self.runs(it, room, causal))
                .collect(),
            Form::Cat(ref parts) => self.combine(parts, room, causal, false),
            Form::Par(ref parts) => self.combine(parts, room, causal, true),
            Form::Causal(ref body) => swapped(self.runs(body, room, true)),
            Form::Call(index) => self.runs(&self.sample.definitions[index], room, causal),
            Form::Star(ref body) => {
                let (rounds, mut all) = (self.runs(body, room, causal), only(vec![]));
                let mut todo = vec![vec![]];
                while let Some(run) = todo.pop() {
                    for round in rounds.iter().filter(|it| it.len() + run.len() <= room) {
                        let longer = [&run[..], round].concat();
                        todo.extend(all.insert(longer.clone()).then_some(longer));
                    }
                }
                all
            }
        }
    }

    fn combine(&self, parts: &[Form], room: usize, causal: bool, par: bool) -> Runs {
        let mut all = Runs::from([vec![]]);
        for part in parts {
            let Some(shortest) = all.iter().map(Vec::len).min() else {
                break;
            };
            let mut own = self.runs(part, room - shortest, causal);
            if par && causal && self.inside_par {
                own = swapped(own);
            }
            let pairs = all.iter().flat_map(|a| own.iter().map(move |b| (a, b)));
            let joined = |(a, b): (&Run, &Run)| {
                if par {
                    shuffles(a, b)
                } else {
                    vec![[&a[..], b].concat()]
                }
            };
            all = pairs
                .filter(|(a, b)| a.len() + b.len() <= room)
                .flat_map(joined)
                .collect();
        }
        all
    }
}

/// Every run that the core allows, up to the length, and whether it may stop there.
fn explore(space: &mut StateSpace, set: SetId, run: &mut Run, found: &mut Vec<(Run, bool)>) {
    found.push((run.clone(), space.set_accepting(set).unwrap()));
    if run.len() == LONGEST {
        return;
    }
    for step in space.expected(set).unwrap() {
        let Move::Act(action, sort) = step else {
            unreachable!("no wildcard is generated");
        };
        let next = space.step(set, action, sort.as_slice()).unwrap().unwrap();
        run.push(action);
        explore(space, next, run, found);
        run.pop();
    }
}

fn allowed(sample: &Sample) -> Vec<(Run, bool)> {
    let (mut space, mut found) = (StateSpace::new(sample.load()), Vec::new());
    let start = space.start_set().unwrap();
    explore(&mut space, start, &mut Vec::new(), &mut found);
    found
}

/// The number of complete runs.
fn assert_same_runs(sample: &Sample, inside_par: bool) -> usize {
    let wanted = Reference { sample, inside_par }.runs(&sample.root, LONGEST, false);
    let found: Runs = allowed(sample)
        .into_iter()
        .filter(|it| it.1)
        .map(|it| it.0)
        .collect();
    let odd = wanted.symmetric_difference(&found).next();
    assert_eq!(
        odd,
        None,
        "wanted: {:?}\n{sample:?}",
        odd.map(|it| wanted.contains(it))
    );
    found.len()
}

const SMALL: Shape = Shape {
    roles: 4,
    depth: 3,
    width: 2,
    definitions: 0,
    loops: true,
    par: true,
    causal: false,
};

fn check(cases: u64, shape: Shape, adapt: impl Fn(&mut Rng, Form) -> Form, inside_par: bool) {
    let one = |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut sample = sample(&mut rng, shape);
        sample.root = adapt(&mut rng, sample.root);
        assert_same_runs(&sample, inside_par)
    };
    let with_choice = (0..cases).map(one).filter(|&runs| runs > 1).count() as u64;
    assert!(
        with_choice > cases / 4,
        "only {with_choice} cases have several runs"
    );
}

fn causal(_: &mut Rng, body: Form) -> Form {
    Form::Causal(Box::new(body))
}

#[test]
fn strict_protocols_have_their_runs() {
    check(
        400,
        Shape {
            definitions: 2,
            ..SMALL
        },
        |_, form| form,
        false,
    );
}

#[test]
fn causal_is_swapping_through_choice_and_loops() {
    check(
        500,
        Shape {
            par: false,
            ..SMALL
        },
        causal,
        false,
    );
}

#[test]
fn causal_is_swapping_through_recursion() {
    let shape = Shape {
        roles: 3,
        par: false,
        definitions: 2,
        depth: 2,
        ..SMALL
    };
    check(
        300,
        shape,
        |rng, form| causal(rng, Form::Cat(vec![Form::Call(0), form])),
        false,
    );
}

#[test]
fn causal_reorders_the_parts_of_a_par_and_then_the_whole() {
    check(400, SMALL, causal, true);
}

#[test]
fn causal_ends_at_its_own_edges() {
    check(
        400,
        Shape {
            causal: true,
            ..SMALL
        },
        |_, form| form,
        true,
    );
}

#[test]
fn a_loop_with_several_senders_is_swapping_too() {
    let fan_in = |rng: &mut Rng, form| {
        let senders = Form::Alt(vec![Form::Async(1, 0), Form::Async(2, 0)]);
        causal(rng, Form::Cat(vec![Form::Star(Box::new(senders)), form]))
    };
    check(
        40,
        Shape {
            depth: 1,
            par: false,
            ..SMALL
        },
        fan_in,
        false,
    );
}

fn fixed_line(rng: &mut Rng, roles: u32) -> Vec<Form> {
    (0..rng.usize(1..4)).map(|_| message(rng, roles)).collect()
}

/// What role 1 may send after it has taken a job.
fn results(rng: &mut Rng, roles: u32, depth: u32) -> Form {
    let two = |rng: &mut Rng| [0, 1].map(|_| results(rng, roles, depth - 1)).into();
    let to = rng.choice([0, 2, 2, 2, 2, roles - 1, roles - 1]).unwrap();
    match rng.u8(..if depth == 0 { 4 } else { 11 }) {
        0 => Form::Sync(1, to),
        1..4 => Form::Async(1, to),
        4..6 => Form::Alt(two(rng)),
        6..8 => Form::Cat(two(rng)),
        8 => Form::Par(two(rng)),
        9 => Form::Alt(vec![Form::Cat(vec![]), results(rng, roles, depth - 1)]),
        _ => Form::Star(Box::new(results(rng, roles, depth - 1))),
    }
}

fn job_and_results(rng: &mut Rng, roles: u32) -> Vec<Form> {
    let job = if rng.u8(..4) == 0 {
        Form::Sync
    } else {
        Form::Async
    };
    let round = [job(0, 1), results(rng, roles, 2)];
    let answer = (rng.u8(..4) == 0).then_some(Form::Async(1, 0));
    round.into_iter().chain(answer).collect()
}

/// Equal loops, and then some more messages.
fn pool(rng: &mut Rng, apart: bool) -> Sample {
    let (roles, loops) = (rng.u32(3..5), rng.usize(2..4));
    let round = if rng.bool() {
        fixed_line
    } else {
        job_and_results
    }(rng, roles);
    let after = (0..rng.usize(..3)).map(|_| message(rng, roles));
    // Rounds behind calls of different names are not seen to be equal.
    let one = |index| match apart {
        true => Form::Star(Box::new(Form::Call(index))),
        false => Form::Star(Box::new(Form::Cat(round.clone()))),
    };
    let whole = std::iter::once(Form::Par((0..loops).map(one).collect())).chain(after);
    Sample {
        root: Form::Causal(Box::new(Form::Cat(whole.collect()))),
        definitions: vec![Form::Cat(round); loops],
        roles,
    }
}

#[test]
fn equal_loops_run_as_a_group_keep_their_runs() {
    for seed in 0..400 {
        let samples = [false, true].map(|apart| pool(&mut Rng::with_seed(seed), apart));
        let mut spaces = [0, 1].map(|at| StateSpace::new(samples[at].load()));
        let mut rng = Rng::with_seed(seed);
        for _ in 0..4 {
            let mut sets = [0, 1].map(|at| spaces[at].start_set().unwrap());
            for _ in 0..16 {
                let [ours, theirs] = [0, 1].map(|at| {
                    let stops = spaces[at].set_accepting(sets[at]).unwrap();
                    (spaces[at].expected(sets[at]).unwrap(), stops)
                });
                assert_eq!(ours, theirs, "{:?}", samples[0]);
                let Some(Move::Act(action, sort)) = rng.choice(ours.0) else {
                    break;
                };
                let step = |at: usize| spaces[at].step(sets[at], action, sort.as_slice());
                sets = [0, 1].map(step).map(|next| next.unwrap().unwrap());
            }
        }
    }
}

#[test]
fn causal_allows_no_start_that_cannot_be_finished() {
    let shape = Shape {
        loops: false,
        par: false,
        depth: 2,
        ..SMALL
    };
    let mut checked = 0;
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let root = Form::Causal(Box::new(form(&mut rng, shape)));
        let sample = Sample {
            root,
            definitions: vec![],
            roles: shape.roles,
        };
        let reference = Reference {
            sample: &sample,
            inside_par: false,
        };
        let runs = reference.runs(&sample.root, 8, false);
        for (start, _) in allowed(&sample) {
            assert!(
                runs.iter().any(|run| run.starts_with(&start)),
                "{start:?} in {sample:?}"
            );
            checked += 1;
        }
    }
    assert!(checked > 2000);
}
