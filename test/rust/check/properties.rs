//! Seeded properties over generated programs. `ENTENTE_CHECK_CASES` sets how many are tried.

use std::collections::BTreeSet;

use entente::check::format::program::{Op, UNKNOWN};
use entente::check::format::report::{Certainty, FindingKind, Mode};
use entente::check::format::requests::{
    Answers, EdgeAnswer, Input, MatchAnswer, MatchOutcome, Signal, SlotAnswer,
};
use entente::check::{Checker, Program, Reply, Report, check};
use serde_json::{Value, json};

use crate::generate::{Case, case};
use crate::naive;
use crate::support::protocol;

pub fn seeds() -> std::ops::Range<u64> {
    let count = std::env::var("ENTENTE_CHECK_CASES");
    0..count.map_or(1500, |count| count.parse().unwrap())
}

/// Names the case in which an assertion fails.
pub struct Shown<'a>(pub u64, pub &'a Case);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}\n{}\n{}", self.0, self.1.term, self.1.program);
        }
    }
}

fn program(case: &Case, reduce: bool) -> Program {
    let program = serde_json::from_value(case.program.clone()).unwrap();
    Program { reduce, ..program }
}

fn run(case: &Case, reduce: bool) -> Report {
    check(vec![protocol(&case.term)], program(case, reduce)).unwrap()
}

/// What must not depend on how the states were searched.
pub fn verdict(report: &Report) -> Value {
    let linked = report.sites.iter().filter(|site| site.link.is_some());
    let doubts: Vec<_> = linked
        .filter_map(|s| Some((s.site, s.link, s.doubt?)))
        .collect();
    let kinds = report
        .findings
        .iter()
        .map(|f| (f.kind, f.certainty == Certainty::Always));
    json!([doubts, kinds.collect::<BTreeSet<_>>(), report.rejected])
}

#[test]
fn the_checker_and_its_plan_agree_with_a_naive_explorer() {
    let (mut kinds_seen, mut residuals) = (BTreeSet::new(), 0);
    let (mut counted, mut fallbacks, mut left) = (0, 0, 0);
    for seed in seeds() {
        let case = case(seed, false);
        let _shown = Shown(seed, &case);
        let report = run(&case, true);
        if !report.complete {
            continue;
        }
        let naive = naive::explore(protocol(&case.term), &program(&case, false), &report);
        let Some(naive) = naive else { continue };

        let doubted = report.sites.iter().filter(|site| site.doubt.is_some());
        let doubted: BTreeSet<_> = doubted.filter_map(|s| s.site.zip(s.link)).collect();
        if naive.counted_a_choice {
            assert!(doubted.is_superset(&naive.doubted));
            assert!(report.plan.iter().all(|link| link.mode == Mode::Check));
            fallbacks += 1;
            continue;
        }
        assert_eq!(doubted, naive.doubted);
        counted += usize::from(naive.counted_a_put);
        left += usize::from(naive.left_a_process);
        assert!(
            !(naive.left_a_process && report.rejected)
                || naive.kinds.contains(&FindingKind::NilPut)
                || naive.kinds.contains(&FindingKind::Spin)
        );
        let kinds: BTreeSet<_> = report.findings.iter().map(|f| f.kind).collect();
        assert_eq!(kinds, naive.kinds);
        if naive.ends_well && !kinds.contains(&FindingKind::NilPut) {
            assert!(!report.rejected);
            assert!(
                report
                    .findings
                    .iter()
                    .all(|f| f.certainty == Certainty::Possible)
            );
        }
        kinds_seen.extend(kinds);
        residuals += usize::from(report.residuals[0].is_some());
    }
    assert_eq!(kinds_seen.len(), 7);
    assert!(residuals > 100, "only {residuals} residuals were tried");
    assert!(
        counted > 50 && fallbacks > 5 && left > 10,
        "{counted}, {fallbacks}, {left}"
    );
}

#[test]
fn reduction_changes_no_verdict_and_lengthens_no_trace() {
    let mut smaller = 0;
    for seed in seeds() {
        let case = case(seed, seed % 3 > 0);
        let _shown = Shown(seed, &case);
        let (reduced, full) = (run(&case, true), run(&case, false));
        if !full.complete || !reduced.complete {
            continue;
        }
        assert_eq!(verdict(&reduced), verdict(&full));
        let shortest = |report: &Report| report.findings.first().map(|f| f.trace.len());
        // A close and the sends that it makes are one step, but several events.
        if case.program["enqueues_at_close"] == false {
            assert_eq!(shortest(&reduced), shortest(&full));
        }
        smaller += usize::from(reduced.states < full.states);
    }
    assert!(smaller > 400, "only {smaller} programs were reduced");
}

/// Checks a program of which the checker learns each edge only when it asks.
fn run_lazily(case: &Case) -> Report {
    let (whole, protocol) = (program(case, true).tables, protocol(&case.term));
    let mut bare = program(case, true);
    bare.lazy = true;
    for local in &mut bare.tables.states {
        match &mut local.op {
            Op::New { slots } => slots.clear(),
            Op::Select { branches, .. } => branches.iter_mut().for_each(|branch| {
                (branch.to, branch.closed, branch.on) = (None, None, Vec::new());
            }),
            _ => {}
        }
    }
    let mut checker = Checker::new(vec![protocol.clone()], bare).unwrap();
    loop {
        let requests = match checker.advance().unwrap() {
            Reply::Report(report) => return report,
            Reply::Requests(requests) => requests,
        };
        let mut answers = Answers::default();
        for request in requests.edges {
            let branch = &whole.op(request.state).branches()[request.branch as usize];
            let mut on = branch.on.iter();
            let to = match on.find(|on| request.input == Input::Payload(on.payload)) {
                Some(on) => on.to,
                None if request.input == Input::Signal(Signal::Closed) => branch.closed.unwrap(),
                None => branch.to.unwrap(),
            };
            answers.edges.push(EdgeAnswer { request, to });
        }
        for request in requests.slots {
            let Op::New { slots } = whole.op(request.state) else {
                panic!("a slot of another state was asked for");
            };
            let slot = slots.get(request.slot as usize);
            answers.spent |= slot.is_none();
            answers.slots.extend(slot.map(|slot| SlotAnswer {
                request,
                channel: slot.channel,
                to: slot.to,
            }));
        }
        for request in requests.matches {
            let mut ways = vec![Vec::new()];
            for &sort in &request.sorts {
                if request.payload == UNKNOWN {
                    ways.extend(
                        ways.clone()
                            .into_iter()
                            .map(|way| [way, vec![sort]].concat()),
                    );
                } else if whole
                    .payload(request.payload)
                    .is
                    .contains(&protocol.sort_label(sort))
                {
                    ways[0].push(sort);
                }
            }
            let outcomes = ways
                .into_iter()
                .map(|sorts| MatchOutcome {
                    sorts,
                    payload: None,
                })
                .collect();
            answers.matches.push(MatchAnswer { request, outcomes });
        }
        checker.answer(answers).unwrap();
    }
}

#[test]
fn lazy_edges_change_no_verdict() {
    let mut compared = 0;
    for seed in seeds() {
        let case = case(seed, seed % 2 > 0);
        let _shown = Shown(seed, &case);
        let (lazy, full) = (run_lazily(&case), run(&case, false));
        if lazy.complete && full.complete {
            assert_eq!(verdict(&lazy), verdict(&full));
            compared += 1;
        }
    }
    assert!(compared > 1000, "only {compared} programs were compared");
}
