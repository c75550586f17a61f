//! Lint's verdicts and witnesses, by example and against a naive evaluator.

use entente::lint::{self, Continuation, Outcome, Request, Witness};
use entente::lts::aldebaran::write;
use entente::lts::{Graph, Label, Limits, determinise};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::machines::{LABELS, after, chain, machine, random};
use crate::naive_ctl::Naive;

const PUT: &str = LABELS[0];
const CLOSE: &str = LABELS[3];

fn try_check(graph: &Graph, formula: &Value) -> entente::Result<Outcome> {
    let request = Request {
        checks: Some([(String::new(), formula.clone())].into()),
        ..Request::default()
    };
    Ok(lint::check(graph, &request)?.results.pop_first().unwrap().1)
}

fn check(graph: &Graph, formula: &Value) -> Outcome {
    try_check(graph, formula).unwrap()
}

fn parsed(witness: &Witness) -> Vec<Label> {
    witness.labels.iter().map(|l| Label::parse(l)).collect()
}

fn formula(rng: &mut Rng, depth: u32) -> Value {
    const UNARY: [&str; 13] = [
        "not", "AX", "EX", "AF", "EF", "AG", "EG", "AY", "EY", "AP", "EP", "AH", "EH",
    ];
    const BINARY: [&str; 7] = ["and", "or", "implies", "AU", "EU", "AS", "ES"];
    let atoms = json!([
        ["init"],
        ["fin"],
        ["diamond"],
        ["handshake", "a", "b"],
        ["handshake", null, null],
        ["send", "b", null],
        ["receive", null, "c"],
        ["close", null, null],
        ["act", "b"],
        ["act", "c"]
    ]);
    match rng.u32(..3) {
        _ if depth == 0 => atoms[rng.usize(..10)].clone(),
        0 => {
            let shallower = rng.u32(..depth);
            let mut parts = [formula(rng, depth - 1), formula(rng, shallower)];
            rng.shuffle(&mut parts);
            json!([BINARY[rng.usize(..7)], parts[0], parts[1]])
        }
        _ => json!([UNARY[rng.usize(..13)], formula(rng, depth - 1)]),
    }
}

#[test]
fn verdicts_agree_with_a_naive_checker() {
    let mut rng = Rng::with_seed(6);
    let mut failures = 0;
    for round in 0..6000 {
        let graph = random(&mut rng, 5, 2 + round % 5);
        let inner = formula(&mut rng, round as u32 % 4);
        // Formulas about the past say little at the start, so ask about other positions too.
        let wrapped = [json!(["AG", inner]), json!(["EF", inner]), inner];
        let naive = Naive::new(&graph);
        for formula in wrapped {
            let outcome = check(&graph, &formula);
            assert_eq!(
                outcome.verdict,
                naive.holds(&formula)[0],
                "{formula}\n{}",
                write(&graph)
            );
            assert_eq!(
                outcome.witness.is_none(),
                outcome.verdict,
                "{formula}\n{}",
                write(&graph)
            );
            if let Some(witness) = outcome.witness {
                assert!(!after(&graph, &parsed(&witness)).is_empty());
                failures += 1;
            }
        }
    }
    assert!((6000..12_000).contains(&failures), "{failures} failures");
}

/// Whether a run, as positions from the initial one on, breaks a check of the channel from a to b.
fn breaks(check: &str, graph: &Graph, naive: &Naive, run: &[usize]) -> bool {
    let is = |p: usize, label| naive.label(p) == Some(&Label::parse(label));
    let state = |p: usize| naive.positions[p].0;
    let (&last, before) = run.split_last().unwrap();
    let loops_from = |from: usize| (from..before.len()).any(|i| state(run[i]) == state(last));
    let stuck = naive.next(last).is_empty() && !graph.accepting(state(last));
    match check {
        "cant-terminate" => graph.accepting(state(last)),
        "causality" => match (before, naive.positions[last]) {
            (&[.., from, middle], (end, Some(later))) if is(last, PUT) || is(last, CLOSE) => {
                let earlier = naive.positions[middle].1.unwrap();
                naive.relation(state(from), earlier, later, end) == (false, false)
            }
            _ => false,
        },
        "may-terminate" => !naive.holds(&json!(["EF", ["fin"]]))[last],
        "must-terminate" => stuck || loops_from(0),
        "never-stuck" => stuck,
        "send-before-close" => is(last, CLOSE) && !before.iter().any(|&p| is(p, PUT)),
        "no-act-after-close" => {
            (is(last, PUT) || is(last, CLOSE)) && before.iter().any(|&p| is(p, CLOSE))
        }
        _ => (0..run.len()).any(|i| {
            let never_closed = is(run[i], PUT) && !run[i..].iter().any(|&p| is(p, CLOSE));
            never_closed && (naive.may_end(last) || loops_from(i))
        }),
    }
}

#[test]
fn witnesses_are_shortest_runs_that_break_the_check() {
    const LONGEST: usize = 5;
    const ENDING: [&str; 3] = ["may-terminate", "must-terminate", "never-stuck"];
    let mut rng = Rng::with_seed(7);
    for merged in [false, true].repeat(300) {
        let given = random(&mut rng, 4, 4);
        let graph = match merged {
            true => determinise(&given, Limits::DEFAULT).unwrap(),
            false => given.clone(),
        };
        let naive = Naive::new(&graph);
        let mut runs = vec![vec![0]];
        let mut next = 0;
        while let Some(run) = runs.get(next).filter(|run| run.len() <= LONGEST).cloned() {
            let onward = naive.next(run[run.len() - 1]).into_iter();
            runs.extend(onward.map(|p| [&run[..], &[p]].concat()));
            next += 1;
        }
        for name in lint::CHECKS
            .into_iter()
            .filter(|it| ENDING.contains(it) == merged)
        {
            let of_channel = name.contains("close") || name == "causality";
            let formula = if of_channel {
                json!([name, [["a", "b"]]])
            } else {
                json!(name)
            };
            let witness = check(&given, &formula).witness.as_ref().map(parsed);
            let witness = witness.filter(|labels| labels.len() <= LONGEST);
            let mut breaking = runs.iter().filter(|run| breaks(name, &graph, &naive, run));
            let shortest = breaking.clone().next().map(|run| run.len() - 1);
            assert_eq!(
                witness.as_ref().map(Vec::len),
                shortest,
                "{name}\n{}",
                write(&graph)
            );
            if let Some(labels) = witness {
                let spells =
                    |run: &Vec<usize>| run.iter().filter_map(|&p| naive.label(p)).eq(&labels);
                assert!(breaking.any(spells), "{name}\n{}", write(&graph));
            }
        }
    }
}

#[test]
fn a_looping_witness_says_where_it_repeats() {
    let graph = machine(&[(0, CLOSE, 1), (1, PUT, 2), (2, PUT, 1)], &[1]);
    let witness = check(&graph, &json!("must-terminate")).witness.unwrap();
    assert_eq!((witness.labels.len(), witness.loop_from), (3, Some(1)));
    assert_eq!(witness.then, Continuation::Loops);
}

#[test]
fn depth_needs_no_stack() {
    let report = lint::check(&chain(200_000), &Request::default()).unwrap();
    assert!(report.results["must-terminate"].verdict);
    let witness = report.results["close-after-send"].witness.as_ref().unwrap();
    assert_eq!(witness.labels.len(), 200_000);
}

#[test]
fn a_bad_formula_names_its_fault() {
    let cases = [
        (json!(["AG", 3]), "3 is not a formula"),
        (json!(["SEND", "a", null]), "named \"SEND\""),
        (json!(["AG"]), "\"AG\" takes 0 arguments"),
        (json!(["send", 1, null]), "1 is not a role's name"),
        (
            json!(["causality", [["a"]]]),
            "[\"a\"] is not a pair of roles",
        ),
    ];
    for (formula, cause) in cases {
        let error = try_check(&chain(1), &formula).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}
