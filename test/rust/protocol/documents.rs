//! The JSON format, residuals, and the monitor's conversation with its host.

use std::sync::Arc;

use entente::monitor::{
    Monitor, Residual, ResidualGraph, ResidualState, ResidualStep, Step, Verdicts,
};
use entente::protocol::Kind::{Close, Receive, Send, Sync};
use entente::protocol::{Move, Protocol};
use serde_json::{Value, json};

use crate::support::{act, action, allows, group, load, plain};

fn refusal(document: &Value) -> String {
    let result = Protocol::from_json(document.to_string().as_bytes());
    result.err().unwrap().to_string()
}

#[test]
fn a_bad_document_is_refused_with_the_cause() {
    let with = |protocol: Value| refusal(&json!({"version": 1, "protocol": protocol}));
    assert!(refusal(&json!({"version": 3, "other": 1})).contains("version 3"));
    assert!(refusal(&json!({"protocol": {"op": "end"}})).contains("version"));
    assert!(with(json!({"op": "sink"})).contains("sink"));
    assert!(with(json!({"op": "sync", "from": "a"})).contains("`to`"));
    assert!(with(json!({"op": "close", "from": "a", "to": "b", "srot": "Long"})).contains("srot"));
    assert!(
        with(json!({"op": "sync", "from": "a", "to": "b", "reads": ["x"]}))
            .contains("outside a bind")
    );
    assert!(
        with(json!({"op": "bind", "name": "x", "action": {"op": "end"}, "parts": []}))
            .contains("must be a sync")
    );
}

#[test]
fn a_graph_may_cycle_and_stops_where_it_says() {
    let edges = json!([
        [5, act("send", "a", "b"), 9],
        [9, act("receive", "a", "b"), 5]
    ]);
    let graph = json!({"op": "graph", "start": 5, "accepting": [5], "edges": edges});
    let mut monitor = Monitor::new(plain(&group("cat", [graph, act("close", "a", "b")])));
    assert!(allows(&mut monitor, Send, "a", "b") && !allows(&mut monitor, Close, "a", "b"));
    assert!(allows(&mut monitor, Receive, "a", "b") && allows(&mut monitor, Close, "a", "b"));
}

#[test]
fn recursion_with_no_action_before_it_adds_nothing() {
    let x = json!({"op": "call", "name": "x"});
    let body = group(
        "alt",
        [
            act("sync", "a", "b"),
            group("cat", [x.clone(), act("close", "a", "b")]),
        ],
    );
    for root in [x.clone(), group("causal", [x])] {
        let mut monitor = Monitor::new(load(&root, &json!({"x": body})));
        assert_eq!(monitor.accepting(), Ok(false));
        assert!(allows(&mut monitor, Sync, "a", "b") && !allows(&mut monitor, Close, "a", "b"));
    }
}

#[test]
fn the_wildcard_allows_any_one_action() {
    let mut monitor = Monitor::new(plain(&json!({"op": "any"})));
    assert_eq!(monitor.expected(), Ok(vec![Move::Wildcard]));
    assert!(allows(&mut monitor, Close, "x", "y") && !allows(&mut monitor, Close, "x", "y"));
}

fn choice() -> Arc<Protocol> {
    let branch = |sort, then| {
        let message = json!({"op": "sync", "from": "a", "to": "b", "sort": sort});
        group("cat", [message, act("close", then, "b")])
    };
    plain(&group("alt", [branch("even", "x"), branch("small", "y")]))
}

#[test]
fn only_unknown_sorts_are_asked_and_all_matching_branches_stay() {
    let protocol = choice();
    let (send, small) = (
        action(&protocol, Sync, "a", "b"),
        protocol.find_sort("small").unwrap(),
    );
    let even = 1 << protocol.find_sort("even").unwrap().0;
    let mut monitor = Monitor::new(protocol);
    assert!(monitor.answer(true).is_err());
    assert_eq!(
        monitor.step(
            send,
            Verdicts {
                known: even,
                matching: 0
            }
        ),
        Ok(Step::NeedsSort(small))
    );
    assert_eq!(monitor.answer(false), Ok(Step::Refused));
    assert_eq!(
        monitor.step(
            send,
            Verdicts {
                known: even,
                matching: even
            }
        ),
        Ok(Step::NeedsSort(small))
    );
    assert_eq!(monitor.answer(true), Ok(Step::Allowed));
    assert_eq!(monitor.expected().unwrap().len(), 2);
}

#[test]
fn a_residual_follows_the_case_that_matches_exactly() {
    let protocol = choice();
    let asks = ["even", "small"].map(|label| protocol.find_sort(label).unwrap());
    let action = action(&protocol, Sync, "a", "b");
    let step = ResidualStep {
        action,
        asks: asks.into(),
        cases: vec![(vec![asks[1]], 1)],
    };
    let mut states = vec![ResidualState {
        steps: vec![step],
        ..ResidualState::default()
    }];
    let graph = |states: &[ResidualState]| {
        ResidualGraph::new(
            Arc::clone(&protocol),
            Residual {
                states: states.into(),
            },
        )
    };
    assert!(
        graph(&states)
            .err()
            .unwrap()
            .to_string()
            .contains("no state 1")
    );
    states.push(ResidualState {
        accepting: true,
        ..ResidualState::default()
    });
    let mut monitor = Monitor::residual(graph(&states).unwrap());
    assert!(!allows(&mut monitor, Sync, "a", "b"));
    assert_eq!(
        monitor.step(action, Verdicts::default()),
        Ok(Step::NeedsSort(asks[0]))
    );
    assert_eq!(monitor.answer(false), Ok(Step::NeedsSort(asks[1])));
    assert_eq!(monitor.answer(true), Ok(Step::Allowed));
    assert_eq!(monitor.accepting(), Ok(true));
}
