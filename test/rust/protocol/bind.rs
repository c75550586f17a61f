//! Bound payloads, with the test as the host that keeps them.

use std::collections::BTreeMap;

use entente::monitor::{Monitor, Step, Verdicts};
use entente::protocol::Kind::{Close, Receive, Send, Sync};
use entente::protocol::StateSpace;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::host::{Host, bind, same};
use crate::support::{act, action, group, load, plain};

fn exchange(op: &str) -> Value {
    bind(act(op, "c", "s"), &[same(op, "s", "c")])
}

#[test]
fn a_loop_reuses_one_slot_and_its_states() {
    let mut host = Host::new(&group("star", [exchange("sync")]));
    let mut round = |id| {
        assert!(host.allows(Sync, "c", "s", id));
        assert!(!host.allows(Sync, "s", "c", id + 1));
        assert!(host.allows(Sync, "s", "c", id));
        assert!(host.slots.is_empty());
        host.monitor.protocol().cache_bytes()
    };
    let warm = (0..3).map(&mut round).last();
    assert_eq!((3..1000).map(round).last(), warm);
}

/// Loops that bind, read and choose, over three actions so that a random one often fits.
fn random_part(rng: &mut Rng, depth: u32, bound: bool) -> Value {
    let (from, to) = rng.choice(PAIRS).unwrap();
    let parts = |rng: &mut Rng, bound| [0, 1].map(|_| random_part(rng, depth - 1, bound));
    match if depth == 0 { 0 } else { rng.u8(..7) } {
        0 if bound && rng.bool() => same("sync", from, to),
        0 => act("sync", from, to),
        1 | 2 => bind(act("sync", from, to), &parts(rng, true)),
        kind => group(
            ["cat", "alt", "par", "star"][kind as usize - 3],
            parts(rng, bound),
        ),
    }
}

const PAIRS: [(&str, &str); 3] = [("a", "b"), ("b", "a"), ("a", "c")];

#[test]
fn a_repeated_step_does_what_a_new_one_would() {
    let mut allowed = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let protocol = group("star", [random_part(rng, 3, false)]);
        let [mut repeating, mut afresh] = [0, 1].map(|_| Host::new(&protocol));
        repeating.monitor.protocol().set_cache_budget(2000);
        for _ in 0..150 {
            let ((from, to), payload) = (rng.choice(PAIRS).unwrap(), rng.u64(..2));
            // A question makes a monitor leave the steps that it knows.
            let stops = afresh.monitor.accepting();
            if rng.u8(..20) == 0 {
                assert_eq!(repeating.monitor.accepting(), stops, "{protocol}");
            }
            let outcomes = [&mut repeating, &mut afresh].map(|host| {
                let allows = host.allows(Sync, from, to, payload);
                (
                    allows,
                    host.slots
                        .values()
                        .fold((0, 0), |(n, sum), it| (n + 1, sum + it)),
                )
            });
            assert_eq!(outcomes[0], outcomes[1], "{protocol}");
            allowed += usize::from(outcomes[0].0);
            if afresh.slots.len() > 4 {
                break;
            }
        }
    }
    assert!(allowed > 5000, "{allowed}");
}

#[test]
fn an_abandoned_question_changes_nothing() {
    let mut host = Host::new(&group("star", [exchange("sync")]));
    let reply = action(host.monitor.protocol(), Sync, "s", "c");
    for id in 0..4 {
        assert!(host.allows(Sync, "c", "s", id));
        let asked = host.monitor.step(reply, Verdicts::default());
        assert!(matches!(asked, Ok(Step::NeedsSort(_))));
        assert!(!host.allows(Sync, "c", "s", id));
        assert!(host.monitor.answer(true).is_err());
        assert!(host.allows(Sync, "s", "c", id) && host.slots.is_empty());
    }
}

#[test]
fn a_payload_is_dropped_after_its_last_reader() {
    let body = [same("sync", "s", "c"), act("close", "c", "s")];
    let mut host = Host::new(&bind(act("sync", "c", "s"), &body));
    assert!(host.allows(Sync, "c", "s", 1));
    assert_eq!(host.slots.len(), 1);
    assert!(host.allows(Sync, "s", "c", 1));
    assert!(host.slots.is_empty());
    assert!(host.allows(Close, "c", "s", 0));

    let mut unread = Host::new(&bind(act("sync", "c", "s"), &body[1..]));
    assert!(unread.allows(Sync, "c", "s", 1));
    assert!(unread.slots.is_empty());
}

#[test]
fn instances_overlap_under_causal_in_order() {
    let round = bind(act("async", "a", "b"), &[same("async", "b", "c")]);
    let mut host = Host::new(&group("causal", [group("star", [round])]));
    host.monitor.protocol().set_cache_budget(4096);
    for id in 0..500 {
        assert!(host.allows(Send, "a", "b", id));
    }
    for id in 0..500 {
        assert_eq!(host.slots.len() as u64, 500 - id);
        assert!(host.allows(Receive, "a", "b", 0));
        assert!(!host.allows(Send, "b", "c", id + 1));
        assert!(host.allows(Send, "b", "c", id));
    }
    assert!(host.slots.is_empty());
    assert_eq!(host.monitor.accepting(), Ok(false));
    assert!((0..500).all(|_| host.allows(Receive, "b", "c", 0)));
    assert_eq!(host.monitor.accepting(), Ok(true));
}

#[test]
fn a_pool_answers_the_jobs_that_it_has_taken_in_any_order() {
    const WORKERS: u64 = 20;
    const JOBS: u64 = 200;
    let worker = group(
        "star",
        [bind(act("async", "a", "b"), &[same("async", "b", "c")])],
    );
    let pool = group("par", vec![worker; WORKERS as usize]);
    for closed in [false, true] {
        let closes = closed.then(|| act("close", "a", "b"));
        let mut host = Host::new(&group("causal", [pool.clone()].into_iter().chain(closes)));
        let (mut rng, mut taken) = (Rng::with_seed(1), Vec::new());
        assert!((0..JOBS).all(|id| host.allows(Send, "a", "b", id)));
        for id in 0..JOBS + WORKERS {
            if id >= WORKERS {
                assert!(!host.allows(Receive, "a", "b", 0) && !host.allows(Send, "b", "c", id));
                let done = taken.swap_remove(rng.usize(..taken.len()));
                assert!(host.allows(Send, "b", "c", done) && !host.allows(Send, "b", "c", done));
            }
            if id < JOBS {
                assert!(host.allows(Receive, "a", "b", 0));
                taken.push(id);
            }
        }
        assert!(host.slots.is_empty() && host.monitor.accepting() == Ok(false));
        assert_eq!(host.allows(Close, "a", "b", 0), closed);
        assert!((0..JOBS).all(|_| host.allows(Receive, "b", "c", 0)));
        assert_eq!(host.monitor.accepting(), Ok(true));
    }
}

#[test]
fn instances_overlap_under_par_in_any_order() {
    for width in [3, 40] {
        let mut host = Host::new(&group("par", (0..width).map(|_| exchange("sync"))));
        let mut ids: Vec<u64> = (0..width).collect();
        assert!(ids.iter().all(|&id| host.allows(Sync, "c", "s", id)));
        fastrand::Rng::with_seed(width).shuffle(&mut ids);
        for id in ids {
            assert!(host.allows(Sync, "s", "c", id));
            assert!(!host.allows(Sync, "s", "c", id));
        }
        assert_eq!(host.monitor.accepting(), Ok(true));
    }
}

#[test]
fn buffered_instances_are_taken_in_the_order_of_their_queue() {
    const WIDTH: usize = 40;
    let batch = group("par", vec![exchange("async"); WIDTH]);
    let loops = group("par", vec![group("star", [exchange("async")]); WIDTH]);
    let batches = group("star", [batch.clone()]);
    let closed = group("causal", [batch.clone(), act("close", "c", "s")]);
    let causal = |part: &Value| group("causal", [part.clone()]);
    for (protocol, rounds, closes) in [
        (causal(&batch), 1, false),
        (causal(&batches), 3, false),
        (causal(&loops), 3, false),
        (batch, 1, false),
        (batches, 3, false),
        (loops, 3, false),
        (closed, 1, true),
    ] {
        let (mut host, mut rng) = (Host::new(&protocol), Rng::with_seed(1));
        for _ in 0..rounds {
            let (mut sent, mut next, mut taken, mut answered) = (0, 0, Vec::new(), 0);
            while answered < WIDTH {
                match rng.u8(..7) {
                    0..4 if sent < WIDTH as u64 => {
                        assert!(host.allows(Send, "c", "s", sent));
                        sent += 1;
                    }
                    4..6 if next < sent => {
                        assert!(host.allows(Receive, "c", "s", 0));
                        taken.push(next);
                        next += 1;
                    }
                    6 if !taken.is_empty() => {
                        let id = taken.swap_remove(rng.usize(..taken.len()));
                        assert!(!host.allows(Send, "s", "c", next), "{protocol}");
                        assert!(host.allows(Send, "s", "c", id), "{protocol}");
                        answered += 1;
                    }
                    _ => {}
                }
            }
            assert_eq!(host.monitor.accepting(), Ok(false));
            assert!((0..WIDTH).all(|_| host.allows(Receive, "s", "c", 0)));
        }
        assert_eq!(host.allows(Close, "c", "s", 0), closes);
        assert!(host.slots.is_empty() && host.monitor.accepting() == Ok(true));
    }
}

#[test]
fn a_reader_waits_for_the_payload_even_under_causal() {
    let body = [act("sync", "e", "f"), same("sync", "c", "d")];
    let mut host = Host::new(&group("causal", [bind(act("sync", "a", "b"), &body)]));
    assert!(!host.allows(Sync, "c", "d", 1));
    assert!(host.allows(Sync, "e", "f", 0));
    assert!(host.allows(Sync, "a", "b", 1));
    assert!(host.allows(Sync, "c", "d", 1));
}

#[test]
fn a_call_passes_on_what_it_reads() {
    let call = json!({"op": "call", "name": "echo", "reads": ["x"]});
    let echo = group("optional", [same("sync", "s", "c"), call.clone()]);
    let protocol = load(
        &bind(act("sync", "c", "s"), &[call]),
        &json!({"echo": echo}),
    );
    protocol.set_cache_budget(0);
    let (monitor, slots) = (Monitor::new(protocol), BTreeMap::new());
    let mut host = Host { monitor, slots };
    assert!(host.allows(Sync, "c", "s", 7));
    assert!((0..5).all(|_| host.allows(Sync, "s", "c", 7) && !host.allows(Sync, "s", "c", 8)));
}

#[test]
fn a_space_lets_each_instance_answer_for_itself() {
    let part = |then| {
        bind(
            act("sync", "c", "s"),
            &[same("sync", "s", "c"), act("close", then, "s")],
        )
    };
    let protocol = plain(&group("par", [part("x"), part("y")]));
    let (request, reply) = (
        action(&protocol, Sync, "c", "s"),
        action(&protocol, Sync, "s", "c"),
    );
    let mut space = StateSpace::new(protocol);
    let mut set = space.start_set().unwrap();
    for _ in 0..2 {
        let sorts = space.sorts(set, request).unwrap();
        set = space.step(set, request, &sorts).unwrap().unwrap();
    }
    let sorts = space.sorts(set, reply).unwrap();
    assert_eq!(sorts.len(), 2);
    assert_eq!(sorts[0].base(), sorts[1].base());
    assert_ne!(
        space.step(set, reply, &sorts[..1]),
        space.step(set, reply, &sorts[1..])
    );
    assert!(space.forgot_bindings());
}
