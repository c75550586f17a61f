//! Programs that are wrong get an error that names the cause.

use serde_json::json;

use crate::support::*;

#[test]
fn every_id_is_checked() {
    let put = |extra: &str| {
        let mut branch = json!({"op": "put", "channel": 0, "to": 0});
        branch[extra] = json!(9);
        select([branch])
    };
    let received = json!({"op": "take", "channel": 0, "on": [{"payload": 9, "to": 0}]});
    for (table, entry, named) in [
        (
            "links",
            json!({"protocol": 9, "from": "a", "to": "b"}),
            "protocol 9",
        ),
        (
            "links",
            json!({"from": "a", "to": "b"}),
            "two links from a to b",
        ),
        ("channels", json!({"link": 9}), "link 9"),
        ("channels", json!({"size": 3}), "no buffer"),
        ("channels", json!({"buffer": "fixed"}), "needs a size"),
        ("payloads", json!({"holds": [9]}), "channel 9"),
        ("payloads", json!({"protocols": [9]}), "protocol 9"),
        ("states", json!({"op": "end", "holds": [9]}), "channel 9"),
        ("states", json!({"op": "choice", "to": [9]}), "state 9"),
        (
            "states",
            json!({"op": "spawn", "child": 9, "to": 0}),
            "state 9",
        ),
        (
            "states",
            json!({"op": "nil-put", "site": 9, "to": 0}),
            "site 9",
        ),
        (
            "states",
            json!({"op": "link", "channel": 0, "link": 9, "to": 0}),
            "link 9",
        ),
        (
            "states",
            json!({"op": "escape", "channels": [9], "to": 0}),
            "channel 9",
        ),
        (
            "states",
            json!({"op": "new", "slots": [{"channel": 9, "to": 0}]}),
            "channel 9",
        ),
        (
            "states",
            json!({"op": "new", "slots": [{"channel": 0, "to": 0}]}),
            "not pooled",
        ),
        ("states", json!({"op": "jump"}), "jump"),
        ("states", put("channel"), "channel 9"),
        ("states", put("payload"), "payload 9"),
        ("states", put("closed"), "state 9"),
        ("states", select([received]), "payload 9"),
    ] {
        let mut b = Builder::new(Some(act("sync", "ab")));
        b.linked("ab", 0);
        b.add(table, entry);
        let error = b.try_check().unwrap_err();
        assert!(error.message().contains(named), "{error}, not {named}");
    }
}

#[test]
fn the_head_of_a_program_is_checked() {
    for (key, value, named) in [
        ("version", json!(2), "version 2"),
        ("main", json!(9), "state 9"),
        ("budget", json!(u64::MAX), "at most 100000000 states"),
    ] {
        let error = Builder::new(None).set(key, value).try_check().unwrap_err();
        assert!(error.message().contains(named), "{error}, not {named}");
    }
}

#[test]
fn a_complete_program_needs_each_edge_that_a_run_takes() {
    let mut b = Builder::new(None);
    let main = b.add("states", wait());
    let error = b.set("main", json!(main)).try_check().unwrap_err();
    assert!(error.message().contains("branch 0 of state 1"), "{error}");
}
