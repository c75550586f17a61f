//! Checks of a whole protocol, in CTL with past.
//!
//! A formula is read ([`syntax`]) into a few core operators ([`formula`]), and evaluated ([`model`])
//! to the set of [`positions`] where it holds. If it fails, its negation becomes a [`pattern`] of
//! runs, and the shortest of those is the [`witness`]. Nothing recurses on the machine's depth.

mod formula;
mod model;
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
use formula::{Formula, Node};
use model::Model;
use pattern::Pattern;
use positions::Positions;
pub use syntax::CHECKS;
use witness::{Run, Search};

const VERSION: u32 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub version: Option<u32>,
    /// Formulas by name. The built-in checks, if absent.
    pub checks: Option<BTreeMap<String, Value>>,
    /// Whether failures get a witness. They do, if absent.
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
    /// Milliseconds.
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
    pub then: Sequel,
}

/// What the protocol can do after a witness.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sequel {
    Loops,
    MayStop,
    Stuck,
    GoesOn,
}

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
    // A branch that cannot end is no fault while another that fits the same run can.
    let doubtful =
        |&(name, json): &(&String, &Value)| !results[name].verdict && is_about_ending(json);
    let doubtful: Vec<_> = checks.iter().filter(doubtful).collect();
    if !doubtful.is_empty() && !graph.is_deterministic() && graph.labels_differ() {
        let merged = determinise(graph, Limits::DEFAULT.or_room_for(graph))?;
        results.extend(decide_all(&merged, doubtful.into_iter(), witness)?);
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
    let mut model = Model::new(&positions, &reader.formulas);
    let outcome = |(name, formula)| (name, decide(&mut model, formula, witness));
    Ok(formulas.into_iter().map(outcome).collect())
}

/// Takes a conjunction one part at a time: there may be a part for each of thousands of channels.
fn decide(model: &mut Model, formula: Formula, wants_witness: bool) -> Outcome {
    let started = Instant::now();
    let mut search = Search::new(model.positions);
    let mut verdict = true;
    let mut pending = vec![formula];
    while let Some(part) = pending.pop() {
        match model.formulas.node(part) {
            Node::And(parts) if !part.negated => pending.extend(parts.iter().rev()),
            _ if model.holds_at_start(part) => {}
            _ if wants_witness => {
                verdict = false;
                search.improve(&Pattern::new(model, !part));
            }
            _ => {
                verdict = false;
                break;
            }
        }
        model.trim();
    }
    Outcome {
        verdict,
        time: started.elapsed().as_millis() as u64,
        witness: search.best.map(|run| describe(model.positions.graph, &run)),
    }
}

fn describe(graph: &Graph, run: &Run) -> Witness {
    let last = run.edges.last().map_or(graph.start(), |edge| edge.to);
    let then = match run.loop_from {
        Some(_) => Sequel::Loops,
        None if graph.accepting(last) => Sequel::MayStop,
        None if graph.edges(last).is_empty() => Sequel::Stuck,
        None => Sequel::GoesOn,
    };
    let texts: Vec<String> = graph.labels().iter().map(Label::escaped).collect();
    Witness {
        labels: Vec::from_iter(run.edges.iter().map(|e| texts[e.label as usize].clone())),
        loop_from: run.loop_from,
        then,
    }
}
