//! Analyses one body: gives its processes to the checker, and gathers what the two find.

mod attempts;
mod automata;
mod budget;
mod counting;
mod entry;
mod likeness;
mod needs;
mod outside_waits;
mod refine;
mod result;
mod serve;
mod service;
mod unexplored;

use std::sync::Arc;

use super::host::Datum;
use super::library::World;
use super::machine::{Following, Premises, Stalling, Surroundings};
use super::value::{GroupId, Value};
use crate::Result;
use crate::protocol::Protocol;

/// `entente.impl.frontend.analysis/analyse` describes each field.
struct Job {
    body: GroupId,
    captured: Vec<Value>,
    protocols: Vec<Arc<Protocol>>,
    premises: Premises,
    budget: usize,
    reduce: bool,
    /// Tests set this, to have a body counted however small it is, or never.
    count: Option<bool>,
    elide: bool,
    /// The result should have the whole program, for people to read.
    wants_program: bool,
    /// No one needs the sites, if there is nothing to report.
    wants_only_plan: bool,
}

pub fn analyse(world: &World, protocols: Vec<Arc<Protocol>>, job: &Datum) -> Result<Datum> {
    let flag = |key| job.get(key).is_truthy();
    let body = world.source(job.get("source").object());
    let mut captured = world.values(job.get("captured").items());
    captured.resize(world.code.group(body).captures.len(), Value::anything());
    let following = match (flag("body-only?"), flag("session?")) {
        (true, _) => Following::None,
        (_, true) => Following::ChannelUsers,
        (_, false) => Following::All,
    };
    let budget = (job.get("budget").some()).map_or(budget::DEFAULT_STATES, |it| it.int() as usize);
    let budget = budget.div_ceil(if flag("brief?") { 4 } else { 1 });
    let job = Job {
        body,
        captured,
        protocols,
        premises: Premises {
            is_session: flag("session?"),
            following,
            entry: job.get("closed-channels").some().map(|names| Surroundings {
                closed: names
                    .items()
                    .iter()
                    .map(|it| it.text().to_owned())
                    .collect(),
                count: job.get("count").int(),
                ..Surroundings::default()
            }),
            unknown_data: flag("unknown-data?"),
            stalling: job
                .get("stalled-lines")
                .some()
                .map_or(Stalling::None, |lines| {
                    Stalling::Lines(lines.items().iter().map(|it| it.int() as u32).collect())
                }),
            assigned: world
                .code
                .unit(world.code.group(body).unit)
                .assigned
                .iter()
                .cloned()
                .collect(),
            ..Premises::default()
        },
        budget,
        count: job.get("count?").some().map(Datum::is_truthy),
        reduce: flag("reduce?"),
        elide: flag("elide?"),
        wants_program: flag("explained?"),
        wants_only_plan: flag("only-plan?"),
    };
    result::describe(attempts::best(world, &job)?, &job)
}
