//! Large, unbounded and runaway protocols. Cost is counted in cached bytes, not in time.

use std::sync::Arc;

use entente::Error;
use entente::monitor::Monitor;
use entente::protocol::Kind::{Close, Receive, Send, Sync};
use entente::protocol::{Protocol, StateSpace};
use serde_json::{Value, json};

use crate::support::{act, action, allows, call, group, load, plain, served, try_step};

fn worker(index: usize) -> String {
    format!("w{index}")
}

/// Sends to one of three roles in turn, and counts for ever.
fn counter(args: &Value) -> Value {
    let i = args.as_u64().unwrap() as usize;
    group(
        "cat",
        [act("sync", "a", &worker(i % 3)), call("count", i + 1)],
    )
}

fn count_to(protocol: &Arc<Protocol>, end: usize) {
    let mut monitor = Monitor::new(Arc::clone(protocol));
    let mut step = |i| {
        let action = action(protocol, Sync, "a", &worker(i % 3));
        served(protocol, &counter, || try_step(&mut monitor, action)).unwrap()
    };
    assert!((0..end).all(|i| !step(i + 1) && step(i)));
}

#[test]
fn an_unbounded_counter_stays_within_its_budget() {
    let protocol = plain(&call("count", 0));
    protocol.set_cache_budget(20_000);
    count_to(&protocol, 10_000);
    assert!(
        protocol.cache_bytes() < 80_000,
        "{}",
        protocol.cache_bytes()
    );
}

#[test]
fn monitors_stay_right_while_other_threads_evict() {
    let protocol = plain(&call("count", 0));
    protocol.set_cache_budget(500);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| count_to(&protocol, 400)));
        }
    });
}

#[test]
fn a_long_sequence_with_many_roles_runs_through() {
    let parts = (0..100_000).map(|i| act("sync", "a", &worker(i % 10_000)));
    let mut monitor = Monitor::new(plain(&group("cat", parts)));
    assert!((0..100_000).all(|i| allows(&mut monitor, Sync, "a", &worker(i % 10_000))));
    assert_eq!(monitor.accepting(), Ok(true));
}

fn fill_and_empty(monitor: &mut Monitor, rng: &mut fastrand::Rng, width: usize) {
    let mut order: Vec<_> = (0..width).collect();
    for kind in [Send, Receive] {
        rng.shuffle(&mut order);
        assert!(
            order
                .iter()
                .all(|&i| allows(monitor, kind, "a", &worker(i)))
        );
        assert!(!allows(monitor, kind, "a", &worker(0)));
    }
}

#[test]
fn a_wide_par_caches_its_parts_and_not_their_product() {
    const WIDTH: usize = 1000;
    let message = |i| act("async", "a", &worker(i));
    let loops = group("par", (0..WIDTH).map(|i| group("star", [message(i)])));
    let once = group("par", (0..WIDTH).map(message));
    let again = json!({"op": "call", "name": "again"});
    let definitions = json!({"again": group("cat", [once.clone(), again.clone()])});
    let closed = group("cat", [loops.clone(), act("close", "a", "b")]);
    for root in [group("star", [loops]), closed, group("star", [once]), again] {
        let protocol = load(&root, &definitions);
        protocol.set_cache_budget(usize::MAX);
        let (mut monitor, mut rng) = (
            Monitor::new(Arc::clone(&protocol)),
            fastrand::Rng::with_seed(1),
        );
        (0..5).for_each(|_| fill_and_empty(&mut monitor, &mut rng, WIDTH));
        assert!(
            protocol.cache_bytes() < 1000 * WIDTH,
            "{}",
            protocol.cache_bytes()
        );
    }
}

#[test]
fn messages_in_flight_add_nothing_to_the_cache() {
    let round = group("star", [act("async", "a", "b"), act("async", "b", "c")]);
    let pipeline = group(
        "causal",
        [round, act("close", "a", "b"), act("close", "b", "c")],
    );
    let bytes_with = |in_flight: usize| {
        let mut monitor = Monitor::new(plain(&pipeline));
        let m = &mut monitor;
        assert!((0..in_flight).all(|_| allows(m, Send, "a", "b")));
        assert!(
            allows(m, Close, "a", "b") && !allows(m, Send, "a", "b") && !allows(m, Close, "b", "c")
        );
        assert!((0..in_flight).all(|_| allows(m, Receive, "a", "b") && allows(m, Send, "b", "c")));
        assert!(allows(m, Close, "b", "c") && m.accepting() == Ok(false));
        assert!((0..in_flight).all(|_| allows(m, Receive, "b", "c")));
        assert!(!allows(m, Receive, "b", "c") && m.accepting() == Ok(true));
        monitor.protocol().cache_bytes()
    };
    assert_eq!(bytes_with(10), bytes_with(10_000));
}

#[test]
fn a_pool_with_a_long_queue_keeps_one_state() {
    const WORKERS: usize = 4;
    const JOBS: usize = 1000;
    let result = |sort| json!({"op": "async", "from": "b", "to": "c", "sort": sort});
    let results = group("alt", [result("Long"), result("String")]);
    let worker = group("star", [act("async", "a", "b"), results]);
    let close = [act("close", "a", "b"), act("close", "b", "c")];
    let pool = group("par", vec![worker.clone(); WORKERS]);
    for root in [
        group("causal", [pool.clone()].into_iter().chain(close)),
        group("causal", [pool]),
        group("par", vec![group("causal", [worker]); WORKERS]),
    ] {
        let m = &mut Monitor::new(plain(&root));
        assert!((0..JOBS).all(|_| allows(m, Send, "a", "b")));
        assert!((0..WORKERS).all(|_| allows(m, Receive, "a", "b")));
        for _ in WORKERS..JOBS {
            assert!(!allows(m, Receive, "a", "b"));
            assert!(allows(m, Send, "b", "c") && allows(m, Receive, "a", "b"));
        }
        assert!((0..WORKERS).all(|_| allows(m, Send, "b", "c")) && !allows(m, Send, "b", "c"));
        assert!((0..JOBS).all(|_| allows(m, Receive, "b", "c")) && !allows(m, Receive, "b", "c"));
        assert!(m.protocol().cache_bytes() < 2_500 * JOBS);
    }
}

#[test]
fn queues_side_by_side_stay_apart_when_closes_follow() {
    let senders = group(
        "star",
        [group(
            "alt",
            [act("async", "a", "c"), act("async", "b", "c")],
        )],
    );
    let fan_in = group(
        "causal",
        [senders, act("close", "a", "c"), act("close", "b", "c")],
    );
    let bytes_with = |in_flight: usize| {
        let mut monitor = Monitor::new(plain(&fan_in));
        let m = &mut monitor;
        assert!((0..in_flight).all(|_| allows(m, Send, "a", "c") && allows(m, Send, "b", "c")));
        assert!(
            allows(m, Close, "a", "c") && !allows(m, Send, "a", "c") && allows(m, Close, "b", "c")
        );
        assert!(
            (0..in_flight).all(|_| allows(m, Receive, "b", "c") && allows(m, Receive, "a", "c"))
        );
        assert_eq!(m.accepting(), Ok(true));
        monitor.protocol().cache_bytes()
    };
    assert_eq!(bytes_with(20), bytes_with(2000));
}

/// The number of states of a protocol under `causal`, with at most three messages in flight.
fn bounded_states(body: Value) -> usize {
    let mut space = StateSpace::new(plain(&group("causal", [body]))).with_in_flight(3);
    let mut next = space.start().unwrap();
    while (next.0 as usize) < space.len() {
        space.moves(next).unwrap();
        next.0 += 1;
    }
    space.len()
}

#[test]
fn a_space_bounds_the_messages_in_flight() {
    assert_eq!(bounded_states(group("star", [act("async", "a", "b")])), 4);
}

#[test]
fn a_choice_of_sorts_that_is_still_to_be_sent_is_not_in_flight() {
    let result = |sort| json!({"op": "async", "from": "b", "to": "c", "sort": sort});
    let workers = |result| {
        let worker = group("star", [act("async", "a", "b"), result]);
        bounded_states(group("par", vec![worker; 2]))
    };
    let either = group("alt", [result("Long"), result("String")]);
    assert_eq!(workers(either), workers(result("Long")));
}

/// The first step of the protocol `body(0)`, on a stack as small as a host's may be.
fn first_step(root: &Value, body: fn(usize) -> Value) -> Result<bool, Error> {
    let protocol = plain(root);
    let run = move || {
        let mut monitor = Monitor::new(Arc::clone(&protocol));
        let action = action(&protocol, Sync, "a", "b");
        let body = |args: &Value| body(args.as_u64().unwrap() as usize);
        served(&protocol, &body, || try_step(&mut monitor, action))
    };
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(run);
    thread.unwrap().join().unwrap()
}

fn assert_limit(result: &Result<bool, Error>, number: &str) {
    assert!(
        matches!(result, Err(Error::Limit(text)) if text.contains(number)),
        "{result:?}"
    );
}

#[test]
fn deep_expansion_is_followed_up_to_the_limit() {
    let down_to = |i| match i {
        0 => act("sync", "a", "b"),
        _ => group(
            "par",
            [
                act("close", "a", "b"),
                group("optional", [call("f", i - 1)]),
            ],
        ),
    };
    assert_eq!(first_step(&call("f", 500), down_to), Ok(true));
}

#[test]
fn expansion_with_no_action_is_refused() {
    let root = call("f", 0);
    assert_limit(&first_step(&root, |i| call("f", i + 1)), "2000");
    let tree = |i| group("alt", [call("f", 2 * i + 1), call("f", 2 * i + 2)]);
    assert_limit(&first_step(&root, tree), "100000");
    let idle = |i| group("cat", [act("sync", "c", "d"), call("f", i + 1)]);
    assert_limit(&first_step(&group("causal", [root]), idle), "causal");
}

#[test]
fn a_state_that_nests_without_end_is_refused() {
    let nested = |i| {
        let wrap = |inner, _| {
            group(
                "cat",
                [
                    group("par", [inner, act("close", "a", "b")]),
                    act("close", "b", "a"),
                ],
            )
        };
        (0..25).fold(call("f", i + 1), wrap)
    };
    assert_limit(&first_step(&call("f", 0), nested), "10000 deep");
}
