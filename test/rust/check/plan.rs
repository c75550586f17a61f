//! Which links a monitor must see.

use entente::check::format::report::Certainty::Possible;
use entente::check::format::report::FindingKind::Violation;
use entente::check::format::report::Mode::{Check, Off, Track};
use entente::check::format::report::{Doubt, EventKind};
use serde_json::json;

use crate::support::*;

fn relay(order: &str) -> Builder {
    let pairs = ["ba", "ac", "bd", "dc"];
    let mut b = Builder::new(Some(of(order, pairs.map(|pair| act("sync", pair)))));
    let [ba, ac, bd, dc] = pairs.map(|pair| b.linked(pair, 0));
    b.go(&[take(ba), put(ac)]).go(&[put(ba), put(bd)]);
    b.go(&[take(bd), put(dc)]).main(&[take(ac), take(dc)]);
    b
}

#[test]
fn the_relay_checks_one_link_and_tracks_another() {
    let report = relay("cat").check();
    assert_eq!(doubts(&report), [(3, Doubt::Order), (4, Doubt::Order)]);
    assert_eq!(kinds(&report), [(Violation, Possible)]);
    let sync = |channel| (EventKind::Sync, Some(channel));
    assert_eq!(trace(&report), [sync(0), sync(2)]);
    assert!(report.findings[0].trace[1].refused);
    let expected = json!([{"type": "sync", "sender": "a", "receiver": "c", "sort": "Long"}]);
    assert_eq!(json!(report.findings[0].expected), expected);
    assert_eq!(modes(&report), [Off, Track, Check, Off]);
    let residual = report.residuals[0].as_ref().unwrap();
    assert_eq!(residual.states[0].expected.len(), 1);
}

#[test]
fn nothing_in_doubt_needs_no_monitor() {
    let report = relay("causal").check();
    assert_eq!(doubts(&report), []);
    assert_eq!(modes(&report), [Off; 4]);
    assert!(report.residuals[0].is_none());
}

#[test]
fn independent_actions_under_causal_can_still_rule_each_other_out() {
    let mut b = Builder::new(Some(of(
        "causal",
        [of("alt", [act("close", "ab"), act("close", "cd")])],
    )));
    let (ab, cd) = (b.linked("ab", 0), b.linked("cd", 0));
    let report = b.go(&[close(ab)]).main(&[close(cd)]).check();
    assert_eq!(doubts(&report), [(0, Doubt::Order), (1, Doubt::Order)]);
}

#[test]
fn a_causal_pipeline_is_proved_whatever_its_buffers() {
    let flow = of("star", [act("async", "ab"), act("async", "bc")]);
    let mut b = Builder::new(Some(of(
        "causal",
        [flow, act("close", "ab"), act("close", "bc")],
    )));
    let (ab, bc) = (b.linked("ab", 1000), b.linked("bc", 1000));
    let (close_ab, close_bc) = (b.chain(&[close(ab)], 0), b.chain(&[close(bc)], 0));
    let until_closed =
        |channel, then| select([json!({"op": "take", "channel": channel, "closed": then})]);
    b.forever(&[until_closed(ab, close_bc), put(bc)])
        .forever(&[until_closed(bc, 0)]);
    let again = b.next_state();
    let report = b
        .forever(&[
            json!({"op": "choice", "to": [again + 1, close_ab]}),
            put(ab),
        ])
        .main(&[])
        .check();
    assert!(report.complete && report.states < 100, "{}", report.states);
    assert_eq!((doubts(&report), kinds(&report)), (vec![], vec![]));
}

#[test]
fn a_dynamic_site_checks_its_link_and_without_elision_all_do() {
    let mut b = relay("causal");
    b.json["sites"][0]["dynamic"] = json!(true);
    assert_eq!(modes(&b.check()), [Check, Off, Off, Off]);
    assert_eq!(modes(&b.set("elide", json!(false)).check()), [Check; 4]);
}

#[test]
fn an_end_that_may_be_incomplete_keeps_a_monitor() {
    let mut b = Builder::new(Some(of("cat", [act("close", "ab"), act("close", "cd")])));
    let (ab, cd) = (b.linked("ab", 0), b.linked("cd", 0));
    let rest = b.chain(&[close(cd)], 0);
    b.main(&[close(ab), json!({"op": "choice", "to": [0, rest]})]);
    assert_eq!(modes(&b.check()), [Off, Track]);
}

#[test]
fn a_protocol_that_binds_keeps_its_full_monitor() {
    let mut reply = act("sync", "ba");
    reply["reads"] = json!(["x"]);
    let bind = json!({"op": "bind", "name": "x", "action": act("sync", "ab"), "parts": [reply]});
    let mut b = Builder::new(Some(bind));
    let (ab, ba) = (b.linked("ab", 0), b.linked("ba", 0));
    let report = b
        .go(&[take(ab), put_of(ba, UNKNOWN)])
        .main(&[put(ab), take(ba)])
        .check();
    assert_eq!(modes(&report), [Track, Check]);
    assert!(report.residuals[0].is_none());
}
