//! Proofs by counting, on programs in the JSON format.

use std::collections::BTreeSet;

use entente::check::format::report::FindingKind;
use entente::check::{Program, Report, check};
use serde_json::{Value, json};

use crate::generate::case;
use crate::properties::{Shown, seeds};
use crate::support::protocol;

fn findings(report: &Report) -> BTreeSet<(FindingKind, Vec<u32>)> {
    let all = report.findings.iter();
    all.map(|it| (it.kind, it.sites.clone())).collect()
}

fn doubts(report: &Report) -> BTreeSet<(Option<u32>, Option<u32>)> {
    let doubted = report.sites.iter().filter(|site| site.doubt.is_some());
    doubted.map(|site| (site.site, site.link)).collect()
}

/// A counted report keeps only those findings of a search that the proof leaves open, so one that
/// is missing was ruled out wrongly.
#[test]
fn counting_rules_out_nothing_that_a_search_finds() {
    let (mut proved, mut shown) = (0, 0);
    for seed in seeds() {
        let mut case = case(seed, seed % 3 == 0);
        // Few random protocols have the form that counting needs, so most cases get none.
        if seed % 4 > 0 {
            case.term = json!({"op": "end"});
            case.program["links"] = json!([]);
            for channel in case.program["channels"].as_array_mut().unwrap() {
                channel["link"] = Value::Null;
            }
        }
        let _shown = Shown(seed, &case);
        let run = |counting| {
            let program = serde_json::from_value(case.program.clone()).unwrap();
            let (reduce, protocols) = (false, vec![protocol(&case.term)]);
            check(
                protocols,
                Program {
                    counting,
                    reduce,
                    ..program
                },
            )
        };
        // A program that links a channel needs its links.
        let (Ok(searched), Ok(counted)) = (run(false), run(true)) else {
            continue;
        };
        if searched.complete && (counted.complete || counted.sites_hold) {
            assert_eq!(findings(&searched), findings(&counted));
            assert!(doubts(&searched).is_subset(&doubts(&counted)));
            proved += usize::from(counted.complete && counted.findings.is_empty());
            shown += usize::from(!counted.findings.is_empty());
        }
    }
    assert!(proved > 30 && shown > 300, "{proved} {shown}");
}

/// A child puts `puts` times on channel 0, and the main process takes `takes` times.
fn two_loops(puts: &Value, takes: &Value) -> Value {
    let cursor =
        |count| json!({"buffer": "fixed", "pooled": true, "starts_with": {"count": count}});
    let turn = |cursor: u32, body: u32| {
        json!({"op": "select", "holds": [cursor],
               "branches": [{"op": "take", "channel": cursor, "to": body, "closed": 0}]})
    };
    let act = |op: &str, cursor: u32, to: u32| {
        json!({"op": "select", "site": cursor - 1, "holds": [cursor],
               "branches": [{"op": op, "channel": 0, "to": to}]})
    };
    json!({
        "version": 1, "session": false, "counting": true, "main": 1,
        "sizes": [{}], "sites": [{}, {}], "channels": [{}, cursor(puts), cursor(takes)],
        "states": [
            {"op": "end"},
            {"op": "spawn", "child": 2, "to": 5},
            {"op": "new", "slots": [{"channel": 1, "to": 3}]}, turn(1, 4), act("put", 1, 3),
            {"op": "new", "slots": [{"channel": 2, "to": 6}]}, turn(2, 7), act("take", 2, 6),
        ],
    })
}

fn checked(program: Value) -> entente::Result<Report> {
    check(Vec::new(), serde_json::from_value(program).unwrap())
}

#[test]
fn loops_of_one_length_are_proved_and_one_more_turn_is_found() {
    for (size, plus) in [(json!(0), 0), (Value::Null, 1_000_000)] {
        let [n, more] = [plus, plus + 1].map(|plus| json!({"size": size, "plus": plus}));
        let equal = checked(two_loops(&n, &n)).unwrap();
        assert!(equal.complete && equal.findings.is_empty());
        assert_eq!(equal.least_sizes, [0]);
        for (puts, takes, kind, site) in [
            (&n, &more, FindingKind::Deadlock, 1),
            (&more, &n, FindingKind::Leak, 0),
        ] {
            let report = checked(two_loops(puts, takes)).unwrap();
            assert!(report.complete);
            assert_eq!(findings(&report), [(kind, vec![site])].into());
            assert_eq!(report.findings[0].trace.len(), 2);
        }
    }
}

#[test]
fn a_wrong_use_of_sizes_is_refused_with_its_cause() {
    let n = json!({"size": 0});
    for (path, value, cause) in [
        ("/counting", json!(false), "lacks \"counting\""),
        ("/sizes", json!([]), "refers to size 0"),
        (
            "/channels/1/buffer",
            json!("sliding"),
            "have a fixed buffer",
        ),
        (
            "/channels/1/starts_with",
            json!({"copy": 9}),
            "refers to channel 9",
        ),
        (
            "/channels/1/starts_with",
            json!({"count": {"plus": i64::MIN}}),
            "must be below",
        ),
        ("/channels/0", json!({"unknown_size": n}), "no buffer"),
        (
            "/channels/0",
            json!({"buffer": "fixed", "unknown_size": {}}),
            "names no size",
        ),
    ] {
        let mut program = two_loops(&n, &n);
        *program.pointer_mut(path).unwrap() = value;
        let message = checked(program).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
