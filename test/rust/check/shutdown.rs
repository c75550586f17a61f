//! The options for how a session winds down: `leaves_parked` and `enqueues_at_close`.

use entente::check::format::report::Certainty::{Always, Possible};
use entente::check::format::report::FindingKind::{Deadlock, Leak, Violation};
use entente::check::format::report::Mode::{Check, Off, Track};
use entente::check::format::report::{Doubt, EventKind};
use serde_json::{Value, json};

use crate::support::*;

fn leaving(term: Value) -> Builder {
    let mut b = Builder::new(Some(term));
    b.set("leaves_parked", json!(true));
    b
}

#[test]
fn a_session_leaves_a_process_that_is_parked_on_an_unlinked_channel() {
    let mut b = leaving(act("close", "ab"));
    let (ab, never) = (b.linked("ab", 0), b.channel(0));
    let report = b.go(&[take(never)]).main(&[close(ab)]).check();
    assert_eq!(kinds(&report), [(Leak, Always)]);
    assert!(!report.rejected);
    assert_eq!(modes(&report), [Off]);

    let report = b.set("leaves_parked", json!(false)).check();
    assert_eq!(kinds(&report), [(Deadlock, Always)]);
}

#[test]
fn a_session_waits_for_a_linked_channel_an_unfinished_protocol_or_an_unread_message() {
    let optional = |op| of("optional", [act(op, "ab")]);
    for (term, waits_on, main, mode) in [
        (optional("send"), 0, vec![], Off),
        (act("close", "ab"), 1, vec![], Track),
        (optional("send"), 1, vec![put(0)], Track),
    ] {
        let mut b = leaving(term);
        assert_eq!((b.linked("ab", 1), b.channel(0)), (0, 1));
        let report = b.go(&[take(waits_on)]).main(&main).check();
        assert_eq!(kinds(&report), [(Deadlock, Always)]);
        assert!(report.rejected);
        assert_eq!(modes(&report), [mode]);
    }
}

#[test]
fn a_ticker_that_outlives_an_unfinished_protocol_keeps_the_monitor() {
    for (main, mode) in [(vec![], Track), (vec![close(0)], Off)] {
        let mut b = leaving(act("close", "ab"));
        b.linked("ab", 0);
        let report = b.forever(&[wait()]).main(&main).check();
        assert_eq!(kinds(&report), []);
        assert_eq!(modes(&report), [mode]);
    }
}

/// Main fills a buffer, starts `putter`, closes the channel and drains it. The putter's site is 0.
fn close_under_pressure(messages: Value, putter: Value) -> Builder {
    let mut b = Builder::new(Some(of("causal", [messages, act("close", "pq")])));
    let pq = b.linked("pq", 1);
    let putter = b.chain(&[putter], 0);
    let spawn = json!({"op": "spawn", "child": putter});
    b.main(&[put(pq), spawn, close(pq), take(pq), take(pq)]);
    b.set("enqueues_at_close", json!(true));
    b
}

fn stream() -> Value {
    of("star", [act("async", "pq")])
}

#[test]
fn a_put_that_waits_at_a_close_counts_as_sent_before_it() {
    let parked = select([json!({"op": "put", "channel": 0, "payload": LONG, "parked": true})]);
    for putter in [put(0), parked] {
        let mut b = close_under_pressure(stream(), putter);
        let report = b.check();
        assert_eq!((doubts(&report), kinds(&report)), (vec![], vec![]));
        assert_eq!(modes(&report), [Off]);

        let report = b.set("enqueues_at_close", json!(false)).check();
        assert_eq!(doubts(&report), [(0, Doubt::Order)]);
    }
}

#[test]
fn a_wrong_payload_at_a_close_is_charged_to_its_put() {
    let report = close_under_pressure(stream(), put_of(0, STRING)).check();
    assert_eq!(doubts(&report), [(0, Doubt::Payload)]);
    assert_eq!(kinds(&report), [(Violation, Possible)]);
    let last = report.findings[0].trace.last().unwrap();
    assert_eq!(
        (last.kind, last.put, last.refused),
        (EventKind::Send, Some(0), true)
    );
}

#[test]
fn a_put_that_the_protocol_has_no_send_for_is_judged_when_it_enters_the_buffer() {
    let report = close_under_pressure(act("async", "pq"), put(0)).check();
    assert_eq!(doubts(&report), [(0, Doubt::Order)]);
    let kinds: Vec<_> = trace(&report).into_iter().map(|event| event.0).collect();
    use EventKind::{Close, Receive, Send};
    assert_eq!(kinds, [Send, Close, Receive, Send]);
}

#[test]
fn a_refused_close_shows_the_sends_that_it_made_and_what_was_expected_after_them() {
    let then_reply = of("cat", [act("send", "pq"), act("sync", "pr")]);
    let messages = of("cat", [act("async", "pq"), of("optional", [then_reply])]);
    let report = close_under_pressure(messages, put(0)).check();
    let kinds: Vec<_> = trace(&report).into_iter().map(|event| event.0).collect();
    assert_eq!(kinds, [EventKind::Send, EventKind::Send, EventKind::Close]);
    let expected = json!(report.findings[0].expected).to_string();
    assert!(
        expected.contains("sync") && !expected.contains("close"),
        "{expected}"
    );
}

#[test]
fn a_counted_put_that_may_be_withdrawn_leaves_everything_checked() {
    let put = json!({"op": "put", "channel": 0, "payload": LONG});
    let report = close_under_pressure(stream(), select([put, json!({"op": "wait"})])).check();
    assert!(doubts(&report).contains(&(0, Doubt::Escaped)));
    assert_eq!(kinds(&report), []);
    assert_eq!(modes(&report), [Check]);
}

/// A close of `pq` with a waiting put races with the close of `xy`, whose site is 3.
fn race(term: Value, putter: Value) -> Builder {
    let mut b = Builder::new(Some(term));
    let (pq, xy) = (b.linked("pq", 1), b.linked("xy", 0));
    b.channel(0);
    let children = [putter, close(pq)].map(|op| b.chain(&[op], 0));
    let [putter, closer] = children.map(|child| json!({"op": "spawn", "child": child}));
    b.main(&[put(pq), putter, closer, close(xy)]);
    b.set("enqueues_at_close", json!(true));
    b
}

#[test]
fn reduction_orders_a_close_against_whatever_its_sends_depend_on() {
    let (send, other) = (act("send", "pq"), act("close", "xy"));
    let mut send_string = send.clone();
    send_string["sort"] = json!("String");
    let before = of("cat", [of("optional", [send.clone()]), other.clone()]);
    let after = of("cat", [other, send_string]);
    let sends = of("cat", [send, of("alt", [before, after])]);
    let report = race(of("par", [sends, act("close", "pq")]), put(0)).check();
    assert_eq!(doubts(&report), [(0, Doubt::Payload)]);
}

#[test]
fn reduction_tries_the_order_in_which_a_waiting_put_settles_a_choice() {
    let choice = of("alt", [act("send", "pq"), act("close", "xy")]);
    let term = of("causal", [act("send", "pq"), choice, act("close", "pq")]);
    assert_eq!(doubts(&race(term, put(0)).check()), [(3, Doubt::Order)]);
}

#[test]
fn reduction_sees_an_action_after_a_close_that_loses_track_of_the_monitor() {
    let sends = of("star", [act("send", "pq")]);
    let term = of("par", [sends, act("close", "pq"), act("close", "xy")]);
    let put = json!({"op": "put", "channel": 0, "payload": LONG});
    let report = race(term, select([put, json!({"op": "take", "channel": 2})])).check();
    assert!(doubts(&report).contains(&(3, Doubt::Escaped)));
}

#[test]
fn a_residual_expects_the_send_that_a_close_makes() {
    // With `xy` off, one residual state stands for the states before and after its handshake.
    // Only the earlier state can fail, and it expects no send on `pq`.
    let sends = of("star", [act("send", "pq")]);
    let term = [
        act("send", "pq"),
        act("sync", "xy"),
        sends,
        act("close", "pq"),
    ];
    let mut b = Builder::new(Some(of("cat", term)));
    let (pq, xy, uv) = (b.linked("pq", 1), b.linked("xy", 0), b.linked("uv", 0));
    let mistake = b.chain(&[close(uv)], 0);
    let spawn = json!({"op": "spawn", "child": b.chain(&[put(pq)], 0)});
    let shutdown = b.chain(&[put(xy), spawn, close(pq)], 0);
    b.go(&[take(xy)])
        .main(&[put(pq), json!({"op": "choice", "to": [mistake, shutdown]})]);
    let report = b.set("enqueues_at_close", json!(true)).check();
    assert_eq!(modes(&report), [Track, Off, Check]);
    let expected = json!(report.residuals[0].as_ref().unwrap().states[1].expected).to_string();
    assert!(expected.contains("send"), "{expected}");
}
