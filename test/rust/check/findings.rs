//! Each kind of finding, and the programs that only look as if they had one.

use entente::check::format::report::Certainty::{Always, Possible};
use entente::check::format::report::FindingKind::{
    Deadlock, Incomplete, Leak, NilPut, Orphan, Spin, Violation,
};
use entente::check::format::report::{Doubt, EventKind};
use serde_json::json;

use crate::support::*;

#[test]
fn a_wait_is_for_ever_even_while_a_ticker_runs() {
    let mut b = Builder::new(None);
    let (used, unused) = (b.channel(1), b.channel(0));
    let report = b
        .forever(&[wait()])
        .main(&[put(used), take(unused)])
        .check();
    assert_eq!(kinds(&report), [(Deadlock, Always)]);
    assert_eq!(report.findings[0].sites, [2]);
    assert_eq!(trace(&report), [(EventKind::Send, Some(used))]);
    assert!(report.rejected);
}

#[test]
fn a_leak_rejects_only_a_session() {
    for (term, kind, rejected) in [(None, Leak, false), (Some(of("cat", [])), Deadlock, true)] {
        let mut b = Builder::new(term);
        let c = b.channel(0);
        let report = b.go(&[put(c)]).main(&[]).check();
        assert_eq!(kinds(&report), [(kind, Always)]);
        assert_eq!(report.rejected, rejected);
    }
}

#[test]
fn a_close_does_not_release_a_put_that_waits() {
    let mut b = Builder::new(None);
    let c = b.channel(0);
    let report = b.go(&[put(c)]).main(&[close(c)]).check();
    assert_eq!(kinds(&report), [(Leak, Possible)]);
}

#[test]
fn a_closed_buffer_is_drained_before_it_gives_nil() {
    let mut b = Builder::new(None);
    let (c, never) = (b.channel(1), b.channel(0));
    let hang = b.chain(&[take(never)], 0);
    let expects_a_value = select([json!({"op": "take", "channel": c, "closed": hang})]);
    assert_eq!(
        kinds(&b.main(&[put(c), close(c), expects_a_value]).check()),
        []
    );
}

#[test]
fn a_spin_needs_a_channel_that_stays_closed() {
    let mut b = Builder::new(None);
    let c = b.channel(0);
    let report = b.forever(&[take(c)]).main(&[close(c)]).check();
    assert_eq!(kinds(&report), [(Spin, Always)]);
    let events = [
        (EventKind::Close, Some(c)),
        (EventKind::ClosedTake, Some(c)),
    ];
    assert_eq!(trace(&report), events);

    let mut b = Builder::new(None);
    let c = b.add("channels", json!({"pooled": true})) as u32;
    let new = b.next_state();
    b.add(
        "states",
        json!({"op": "new", "slots": [{"channel": c, "to": new + 1}]}),
    );
    b.chain(&[close(c), take(c)], new);
    let report = b.set("main", json!(new)).check();
    assert!(report.complete);
    assert_eq!(kinds(&report), []);
}

#[test]
fn an_outsider_may_end_any_wait() {
    let mut b = Builder::new(None);
    let (outer, inner) = (b.channel(1), b.channel(0));
    let carrier = b.add("payloads", json!({"holds": [inner]})) as u32;
    let escape = json!({"op": "escape", "channels": [outer]});
    let report = b
        .main(&[put_of(outer, carrier), escape, take(inner)])
        .check();
    assert_eq!(kinds(&report), []);
    assert_eq!(report.escaped.channels, [outer, inner]);
}

#[test]
fn an_escaped_pair_puts_what_it_orders_in_doubt() {
    let ordered = of("cat", [act("sync", "ab"), act("sync", "cd")]);
    let mut b = Builder::new(Some(of("par", [ordered, act("sync", "ef")])));
    let (ab, cd, ef) = (b.linked("ab", 0), b.linked("cd", 0), b.linked("ef", 0));
    let escape = json!({"op": "escape", "channels": [ab]});
    let report = b
        .go(&[take(cd), take(ef)])
        .main(&[escape, put(cd), put(ef)])
        .check();
    assert_eq!(doubts(&report), [(0, Doubt::Escaped), (2, Doubt::Escaped)]);
    assert_eq!(kinds(&report), []);
}

#[test]
fn a_nil_put_is_traced_and_rejects_unless_it_is_caught() {
    let nil_put = json!({"op": "nil-put"});
    for (ops, rejected) in [
        (vec![nil_put.clone(), json!({"op": "abort"})], true),
        (vec![nil_put], false),
    ] {
        let report = Builder::new(Some(of("cat", []))).main(&ops).check();
        assert_eq!(kinds(&report), [(NilPut, Always)]);
        assert_eq!(trace(&report), [(EventKind::NilPut, None)]);
        assert_eq!(report.rejected, rejected);
    }
}

#[test]
fn others_may_get_further_before_a_process_throws() {
    let mut b = Builder::new(Some(of("cat", [])));
    let ab = b.linked("ab", 1);
    let report = b.go(&[json!({"op": "abort"})]).main(&[put(ab)]).check();
    assert_eq!(kinds(&report), [(Violation, Possible)]);
    assert!(!report.rejected);
}

#[test]
fn a_message_left_behind_is_an_orphan_and_leniency_spares_it() {
    let mut b = Builder::new(Some(act("async", "ab")));
    let ab = b.linked("ab", 1);
    let report = b.main(&[put(ab)]).check();
    assert_eq!(kinds(&report), [(Orphan, Always), (Incomplete, Always)]);
    assert_eq!(json!(report.findings[1].expected)[0]["type"], "receive");
    assert!(report.rejected);
    assert!(!b.set("lenient", json!(true)).check().rejected);
}

#[test]
fn a_payload_is_charged_to_its_put_and_an_unknown_one_is_no_finding() {
    for (payload, found) in [(STRING, vec![(Violation, Always)]), (UNKNOWN, vec![])] {
        let mut b = Builder::new(Some(act("sync", "ab")));
        let ab = b.linked("ab", 0);
        let report = b.go(&[take(ab)]).main(&[put_of(ab, payload)]).check();
        assert_eq!(doubts(&report), [(1, Doubt::Payload)]);
        assert_eq!(kinds(&report), found);
        assert_eq!(report.rejected, payload == STRING);
        b.json["sites"][1]["dynamic"] = json!(true);
        assert!(!b.check().rejected);
    }
}

#[test]
fn a_loop_that_may_go_on_for_ever_makes_a_later_fault_only_possible() {
    let mut b = Builder::new(None);
    let never = b.channel(0);
    let hang = b.chain(&[take(never)], 0);
    let again = b.next_state();
    b.chain(&[wait(), json!({"op": "choice", "to": [again, hang]})], 0);
    assert_eq!(
        kinds(&b.set("main", json!(again)).check()),
        [(Deadlock, Possible)]
    );

    let silent = b.next_state();
    b.add("states", json!({"op": "choice", "to": [silent, hang]}));
    assert_eq!(
        kinds(&b.set("main", json!(silent)).check()),
        [(Deadlock, Always)]
    );
}

#[test]
fn a_spent_budget_proves_and_rejects_nothing() {
    let mut b = Builder::new(Some(of("star", [act("send", "ab")])));
    let ab = b.linked("ab", 1000);
    let report = b
        .forever(&[put(ab)])
        .main(&[])
        .set("budget", json!(50))
        .check();
    assert!(!report.complete && !report.rejected);
    assert!(
        report
            .limit
            .as_ref()
            .unwrap()
            .contains("more than 50 states")
    );
    assert_eq!(json!(modes(&report)), json!(["check"]));
}

#[test]
fn independent_loops_add_up_under_reduction() {
    let mut b = Builder::new(None);
    for _ in 0..40 {
        let c = b.channel(1);
        b.forever(&[put(c), take(c)]);
    }
    let report = b.main(&[]).check();
    assert!(report.complete && report.states < 100, "{}", report.states);
}
