//! Checks properties of a whole protocol, such as "every request is answered".
//!
//! A property is a formula of computation tree logic (CTL), extended with operators about the past.
//!
//! ```
//! use entente::{lint, lts::aldebaran};
//!
//! // This protocol closes a channel and then sends on it.
//! let graph = aldebaran::read("des (0,2,3)\n(0,\"C(a,b)\",1)\n(1,\"!(Long,a,b)\",2)")?;
//! let report = lint::check(&graph, &lint::Request::default())?;
//! assert!(!report.results["no-act-after-close"].verdict);
//! # Ok::<(), entente::Error>(())
//! ```
//!
//! A check has these stages. None recurses on the depth of the machine.
//!
//! 1. `syntax` reads the formula, and `formula` reduces it to a few core operators.
//! 2. `evaluator` finds the `positions` of the machine at which the formula holds.
//! 3. If it fails at the start, `pattern` describes the runs that show the failure.
//! 4. `witness` finds the shortest of those runs.

mod evaluator;
mod formula;
mod operators;
mod order;
mod pattern;
mod positions;
mod syntax;
mod witness;

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lts::{Graph, Label, Limits, determinise};
use crate::{Error, Result};
use evaluator::Evaluator;
use formula::{Formula, Node};
use pattern::Pattern;
use positions::Positions;
pub use syntax::CHECKS;
use witness::{Run, Search};

const VERSION: u32 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub version: Option<u32>,
    /// The formulas to check, by name. The default is the built-in checks.
    pub checks: Option<BTreeMap<String, Value>>,
    /// Whether a failure comes with a witness. The default is true.
    pub witness: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub states: u32,
    pub transitions: usize,
    pub results: BTreeMap<String, Outcome>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub verdict: bool,
    /// How long the check took, in milliseconds.
    pub time: u64,
    #[serde(flatten)]
    pub witness: Option<Witness>,
}

/// A shortest run that shows the failure. It is empty if the start alone shows it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Witness {
    #[serde(rename = "witness")]
    pub labels: Vec<String>,
    /// If set, the actions from this index on repeat for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loop_from: Option<usize>,
    pub then: Continuation,
}

/// What the protocol can do after a witness.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Continuation {
    Loops,
    MayStop,
    Stuck,
    GoesOn,
}

/// Runs the requested checks on a machine.
pub fn check(graph: &Graph, request: &Request) -> Result<Report> {
    if let Some(version) = request.version.filter(|&version| version != VERSION) {
        return Err(Error::invalid(format!(
            "The lint request has version {version}, and this library reads version {VERSION}."
        )));
    }
    let built_in = CHECKS
        .map(|name| (name.to_owned(), Value::from(name)))
        .into();
    let checks = request.checks.as_ref().unwrap_or(&built_in);
    let witness = request.witness.unwrap_or(true);
    let mut results = decide_all(graph, checks.iter(), witness)?;
    // A branch that cannot end is no fault if another branch with the same actions can. So a failed
    // check about ending is tried again on the deterministic machine.
    let to_recheck =
        |&(name, json): &(&String, &Value)| !results[name].verdict && is_about_ending(json);
    let to_recheck: Vec<_> = checks.iter().filter(to_recheck).collect();
    if !to_recheck.is_empty() && !graph.is_deterministic() && graph.labels_differ() {
        let merged = determinise(graph, Limits::DEFAULT.or_room_for(graph))?;
        results.extend(decide_all(&merged, to_recheck.into_iter(), witness)?);
    }
    Ok(Report {
        version: VERSION,
        states: graph.states(),
        transitions: graph.all_edges().len(),
        results,
    })
}

fn is_about_ending(check: &Value) -> bool {
    let name = check.get(0).unwrap_or(check).as_str();
    matches!(
        name,
        Some("may-terminate" | "must-terminate" | "never-stuck")
    )
}

fn decide_all<'a>(
    graph: &Graph,
    checks: impl Iterator<Item = (&'a String, &'a Value)>,
    witness: bool,
) -> Result<BTreeMap<String, Outcome>> {
    let mut reader = syntax::Reader::new(graph);
    let read = |(name, json): (&String, _)| Ok((name.clone(), reader.read(json)?));
    let formulas: Vec<_> = checks.map(read).collect::<Result<_>>()?;
    let positions = Positions::new(graph);
    let mut evaluator = Evaluator::new(&positions, &reader.formulas);
    let outcome = |(name, formula)| (name, decide(&mut evaluator, formula, witness));
    Ok(formulas.into_iter().map(outcome).collect())
}

/// Decides one check. A conjunction can have a part for each of thousands of channels, so its parts
/// are taken one at a time.
fn decide(evaluator: &mut Evaluator, formula: Formula, wants_witness: bool) -> Outcome {
    let started = Instant::now();
    let mut search = Search::new(evaluator.positions);
    let mut verdict = true;
    let mut pending = vec![formula];
    while let Some(part) = pending.pop() {
        match evaluator.formulas.node(part) {
            Node::And(parts) if !part.negated => pending.extend(parts.iter().rev()),
            _ if evaluator.holds_at_start(part) => {}
            _ if wants_witness => {
                verdict = false;
                search.improve(&Pattern::new(evaluator, !part));
            }
            _ => {
                verdict = false;
                break;
            }
        }
        evaluator.trim();
    }
    Outcome {
        verdict,
        time: started.elapsed().as_millis() as u64,
        witness: search
            .best
            .map(|run| describe(evaluator.positions.graph, &run)),
    }
}

fn describe(graph: &Graph, run: &Run) -> Witness {
    let last = run.edges.last().map_or(graph.start(), |edge| edge.to);
    let then = match run.loop_from {
        Some(_) => Continuation::Loops,
        None if graph.accepting(last) => Continuation::MayStop,
        None if graph.edges(last).is_empty() => Continuation::Stuck,
        None => Continuation::GoesOn,
    };
    let texts: Vec<String> = graph.labels().iter().map(Label::escaped).collect();
    Witness {
        labels: Vec::from_iter(run.edges.iter().map(|e| texts[e.label as usize].clone())),
        loop_from: run.loop_from,
        then,
    }
}
