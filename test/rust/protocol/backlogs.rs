//! A monitor keeps most of a pool's long queues outside its state. It must allow just what it
//! does when the pool is a part of a wide `par`. There they stay inside, except for as long as an
//! action has fitted several parts.

use entente::protocol::Kind::{self, Close, Receive, Send};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::host::{Host, bind, same};
use crate::support::{act, group};

const CHANNELS: [(&str, &str); 4] = [("a", "b"), ("b", "c"), ("b", "d"), ("d", "c")];

fn sorted(sort: &str, from: &str, to: &str) -> Value {
    json!({"op": "async", "from": from, "to": to, "sort": sort})
}

/// What a worker does with a job that it has taken.
fn results(rng: &mut Rng, is_bound: bool) -> Vec<Value> {
    let to = |role| match is_bound {
        true => same("async", "b", role),
        false => act("async", "b", role),
    };
    match rng.u8(..6) {
        0 => vec![to("c")],
        1 => vec![to("c"), to("d")],
        2 => vec![group("alt", [to("c"), to("d")])],
        3 => vec![to("c"), group("optional", [to("d")])],
        4 => vec![to("d"), act("async", "d", "c")],
        _ => vec![group("alt", [to("c"), sorted("odd", "b", "c")])],
    }
}

fn round(rng: &mut Rng, sort: &str) -> Value {
    let (job, is_bound) = (sorted(sort, "a", "b"), rng.bool());
    let mut results = results(rng, is_bound);
    // A worker that passes a job on through `d` is in no pool, unless its round is a fixed line.
    results.retain(|it| it["from"] != "d" || !is_bound && sort == "any");
    match is_bound {
        true => bind(job, &results),
        false => group("cat", [job].into_iter().chain(results)),
    }
}

fn random_pool(rng: &mut Rng) -> Value {
    let round = match rng.bool() {
        true => round(rng, "any"),
        false => group("alt", [round(rng, "even"), round(rng, "odd")]),
    };
    let pool = |copies| group("par", vec![group("star", [round.clone()]); copies]);
    let (workers, close) = (rng.usize(2..4), act("close", "a", "b"));
    let wide = group("par", (0..5).map(|it| act("close", "a", &it.to_string())));
    let parts = match rng.u8(..7) {
        0 => vec![pool(workers)],
        1 => vec![pool(workers), close, act("close", "b", "c")],
        // This close overtakes the pool only if no job that is left answers to `d`.
        2 => vec![pool(workers), act("close", "d", "c"), close],
        // Each of these leaves the pool several ways to go on.
        3 => vec![group("alt", [pool(workers), pool(workers + 1)])],
        4 => vec![pool(workers), act("async", "a", "b"), close],
        5 => vec![group("par", [pool(workers), sorted("odd", "a", "b")])],
        _ => {
            let beside = group("cat", [close, wide]);
            return group("par", [group("causal", [pool(workers)]), beside]);
        }
    };
    group("causal", parts)
}

fn in_wide_par(protocol: &Value) -> Value {
    let idle = (0..5).map(|it| group("star", [act("sync", "idle", &it.to_string())]));
    group("par", idle.chain([protocol.clone()]))
}

/// A random action, which in the first half of each 120 turns is mostly a put of a job.
fn random_action(rng: &mut Rng, turn: u64) -> (Kind, &'static str, &'static str) {
    let (from, to) = rng.choice(CHANNELS).unwrap();
    match rng.u8(..100) {
        0..50 if turn % 120 < 30 => (Send, "a", "b"),
        99 if turn > 100 => (Close, from, to),
        _ if (from, to) == ("a", "b") || turn % 120 > 70 && rng.bool() => (Receive, from, to),
        _ => (Send, from, to),
    }
}

/// How many jobs were queued at most.
fn compare(seed: u64) -> u64 {
    let rng = &mut Rng::with_seed(seed);
    let protocol = random_pool(rng);
    let (mut holding, mut whole) = (Host::new(&protocol), Host::new(&in_wide_par(&protocol)));
    let budget = if rng.bool() { 3000 } else { 1 << 20 };
    holding.monitor.protocol().set_cache_budget(budget);
    let (mut queued, mut longest) = (0, 0);
    for turn in 0..300 {
        let (kind, from, to) = random_action(rng, turn);
        let kept = whole.payloads();
        let payload = match from {
            "b" if !kept.is_empty() => kept[rng.usize(..kept.len().min(4))],
            _ => 2 * turn + rng.u64(..2),
        };
        let allowed = whole.allows(kind, from, to, payload);
        let context = || format!("seed {seed}, turn {turn}: {protocol}");
        assert_eq!(
            holding.allows(kind, from, to, payload),
            allowed,
            "{}",
            context()
        );
        assert_eq!(holding.payloads(), whole.payloads(), "{}", context());
        if rng.u8(..10) == 0 {
            let copy = holding.monitor.clone();
            assert!(copy.same_state(&holding.monitor));
            holding.monitor = copy;
            assert_eq!(
                holding.monitor.accepting(),
                whole.monitor.accepting(),
                "{}",
                context()
            );
        }
        match (allowed, kind, from) {
            (true, Send, "a") => queued += 1,
            (true, Receive, "a") => queued -= 1,
            _ => {}
        }
        longest = longest.max(queued);
        // Ambiguous protocols can have exponentially many states.
        if whole.monitor.protocol().cache_bytes() > 1 << 21 {
            break;
        }
    }
    longest
}

#[test]
fn a_monitor_that_holds_its_queues_agrees_with_one_that_does_not() {
    let long = (0..300).filter(|&seed| compare(seed) > 10).count();
    assert!(long > 150, "only {long} had a long queue");
}

#[test]
fn so_it_does_when_returning_one_queue_splits_a_state_that_holds_another() {
    assert!(compare(2321) > 4);
}

fn pool_of(round: Value) -> Value {
    let workers = group("par", vec![group("star", [round]); 3]);
    group("causal", [workers, act("close", "a", "b")])
}

#[test]
fn a_longer_queue_adds_nothing_to_the_cache() {
    let (job, result) = (act("async", "a", "b"), act("async", "b", "c"));
    let either = group("alt", [result.clone(), act("async", "b", "d")]);
    for round in [
        group("cat", [job.clone(), result]),
        group("cat", [job.clone(), either]),
        bind(job, &[same("async", "b", "c")]),
    ] {
        let bytes_with = |jobs: u64| {
            let mut host = Host::new(&pool_of(round.clone()));
            assert!((0..jobs).all(|id| host.allows(Send, "a", "b", id)));
            assert!(host.allows(Close, "a", "b", 0));
            for id in 0..jobs {
                assert!(host.allows(Receive, "a", "b", 0) && host.allows(Send, "b", "c", id));
            }
            assert!((0..jobs).all(|_| host.allows(Receive, "b", "c", 0)));
            assert!(!host.allows(Receive, "b", "c", 0) && host.payloads().is_empty());
            assert_eq!(host.monitor.accepting(), Ok(true));
            host.monitor.protocol().cache_bytes()
        };
        assert_eq!(bytes_with(120), bytes_with(6000), "{round}");
    }
}

#[test]
fn monitors_differ_by_the_rounds_that_they_hold() {
    let mut host = Host::new(&pool_of(group(
        "cat",
        [act("async", "a", "b"), act("async", "b", "c")],
    )));
    assert!((0..20).all(|id| host.allows(Send, "a", "b", id)));
    let shorter = host.monitor.clone();
    assert!(host.allows(Send, "a", "b", 20));
    assert!(!host.monitor.same_state(&shorter));
}
