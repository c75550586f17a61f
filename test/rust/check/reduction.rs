//! The reductions that random programs seldom reach: postponed choices, actions in a repeated
//! `par`, and sets of many processes. Each is compared with the search without reduction.

use entente::check::Report;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::properties::{seeds, verdict};
use crate::support::{Builder, LONG, STRING, act, close, of, put, put_of, select, take};

/// The reports with reduction and without, which must agree.
fn compared(program: &mut Builder) -> (Report, Report) {
    let reduced = program.set("reduce", json!(true)).check();
    let full = program.set("reduce", json!(false)).check();
    assert!(reduced.complete && full.complete, "{}", program.json);
    assert_eq!(verdict(&reduced), verdict(&full), "{}", program.json);
    (reduced, full)
}

/// Adds a choice between two payloads to put, and returns its state.
fn vote(program: &mut Builder, channel: u32, then: usize) -> usize {
    let puts = [LONG, STRING].map(|payload| program.chain(&[put_of(channel, payload)], then));
    program.add("states", json!({"op": "choice", "to": puts}))
}

fn spawn(child: usize) -> Value {
    json!({"op": "spawn", "child": child})
}

/// Takes so many votes. A rare order of them, or a close, leads to a fault.
fn tally(program: &mut Builder, rng: &mut Rng, channel: u32, votes: usize) -> usize {
    if rng.u8(..40) == 0 {
        return program.chain(&[json!({"op": "nil-put"})], 0);
    } else if votes == 0 {
        return 0;
    }
    let [to, other] = [(); 2].map(|()| tally(program, rng, channel, votes - 1));
    let closed = tally(program, rng, channel, 0);
    let on = json!([{"payload": STRING, "to": other}]);
    let branch = json!({"op": "take", "channel": channel, "to": to, "on": on, "closed": closed});
    program.chain(&[select([branch])], 0)
}

#[test]
fn postponing_a_choice_hides_no_fault() {
    let (mut proved, mut faulty) = (0, 0);
    for seed in seeds() {
        let rng = &mut Rng::with_seed(seed);
        let any_order = ["send", "receive", "close"].map(|op| act(op, "ab"));
        let mut any_order = any_order.to_vec();
        any_order.push(json!({"op": "send", "from": "a", "to": "b", "sort": "String"}));
        let is_linked = rng.u8(..4) == 0;
        let mut program = Builder::new(is_linked.then(|| of("star", [of("alt", any_order)])));
        let votes = match is_linked {
            true => program.linked("ab", rng.u32(1..4)),
            false => program.channel(rng.u32(1..4)),
        };
        // Each voter then signs on this channel, so that a fault can depend on who went first.
        let (names, voters) = (program.channel(3), rng.usize(2..4));
        let mut main = Vec::new();
        for voter in 0..voters {
            let signs = program.chain(&[put_of(names, [LONG, STRING][voter % 2])], 0);
            let mut first = match rng.u8(..5) {
                0 => program.chain(&[put_of(votes, STRING)], signs),
                _ => vote(&mut program, votes, signs),
            };
            if rng.u8(..4) == 0 {
                first = program.chain(&[take(names)], first);
                program.go(&[put(names)]);
            }
            main.push(spawn(first));
        }
        main.push(spawn(tally(&mut program, rng, votes, voters)));
        if rng.bool() {
            main.push(spawn(tally(&mut program, rng, names, 2)));
        }
        main.extend((rng.u8(..3) == 0).then(|| close(votes)));
        program.set("enqueues_at_close", json!(rng.bool()));
        let (reduced, _) = compared(program.main(&main));
        proved += usize::from(reduced.findings.is_empty());
        faulty += usize::from(!reduced.findings.is_empty());
    }
    assert!(proved > 300 && faulty > 300, "{proved} and {faulty}");
}

#[test]
fn votes_that_wait_for_their_put_do_not_multiply_the_states() {
    let mut program = Builder::new(None);
    let votes = program.channel(10);
    let mut main = Vec::from_iter((0..10).map(|_| spawn(vote(&mut program, votes, 0))));
    main.extend(vec![take(votes); 10]);
    let report = program.main(&main).check();
    assert!(report.complete && report.findings.is_empty());
    assert!(report.states < 3usize.pow(10) / 4, "{}", report.states);
}

/// A master that sends each worker a job and takes each answer, in this order, for ever.
fn gather(workers: &str, order: impl FnOnce(&mut Vec<Value>)) -> Builder {
    let pairs = |worker| [format!("m{worker}"), format!("{worker}m")];
    let part = |worker| of("cat", pairs(worker).map(|pair| act("async", &pair)));
    let mut program = Builder::new(Some(of("star", [of("par", workers.chars().map(part))])));
    let (mut gives, mut gathers) = (Vec::new(), Vec::new());
    for worker in workers.chars() {
        let [jobs, answers] = pairs(worker).map(|pair| program.linked(&pair, 1));
        program.forever(&[take(jobs), put(answers)]);
        gives.push(put(jobs));
        gathers.push(take(answers));
    }
    gives.append(&mut gathers);
    order(&mut gives);
    program.forever(&gives).main(&[]);
    program
}

#[test]
fn a_repeated_par_hides_no_violation() {
    let mut faulty = 0;
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut program = gather("abc", |steps| {
            steps.extend_from_within(..);
            let at = rng.usize(..steps.len() - 1);
            steps.swap(at, at + 1);
            let step = steps.remove(rng.usize(..steps.len()));
            steps.insert(rng.usize(..steps.len()), step);
        });
        faulty += usize::from(!compared(&mut program).0.findings.is_empty());
    }
    assert!((20..190).contains(&faulty), "{faulty}");
}

#[test]
fn the_workers_of_a_repeated_par_do_not_multiply_the_states() {
    let report = gather("abcdefghijkl", |_| {}).check();
    assert!(report.complete && report.findings.is_empty());
    assert!(report.states < 200, "{}", report.states);
}

/// A token passes down a chain that is wider than one word of a bit set. Whether its end or a
/// rival puts first decides if there is a fault, so the rival's set must take in the whole chain.
#[test]
fn a_set_takes_in_a_long_chain_of_waiting_processes() {
    for (length, faulty_payload) in [(3, LONG), (70, LONG), (70, STRING), (150, LONG)] {
        let mut program = Builder::new(None);
        let race = program.channel(2);
        let links = Vec::from_iter((0..=length).map(|_| program.channel(1)));
        program.go(&[put_of(race, STRING)]);
        program.go(&[take(links[length]), put(race)]);
        for stage in links.windows(2) {
            program.go(&[take(stage[0]), put(stage[1])]);
        }
        program.go(&[put(links[0])]);
        let fault = program.chain(&[json!({"op": "nil-put"})], 0);
        let on = json!([{"payload": faulty_payload, "to": fault}]);
        program.main(&[select([json!({"op": "take", "channel": race, "on": on})])]);
        assert_eq!(compared(&mut program).0.findings.len(), 1);
    }
}
