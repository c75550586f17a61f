//! Lists the sites that may commit on a linked channel in code that the checker has not run.
//!
//! None of them is proved, so one that is under `g/static` rejects its session.

use std::collections::BTreeSet;

use super::Job;
use super::attempts::Attempt;
use crate::check::format::report::{Doubt, Report};
use crate::evaluate::code::{Instruction, Mark, Op, Operand, Operation};
use crate::evaluate::library::World;
use crate::evaluate::machine::{Escape, Site};
use crate::evaluate::value::{GroupId, Library, Traits, Value};

type Sites = Vec<(Site, Operation)>;

/// What a function of core.async does to the channels that it is given, if it may commit on them.
fn operation_of(name: &str) -> Option<Operation> {
    match name {
        ">!" | ">!!" | "put!" | "offer!" => Some(Operation::Put),
        "<!" | "<!!" | "take!" | "poll!" => Some(Operation::Take),
        "alts!" | "alts!!" => Some(Operation::Alts),
        "close!" => Some(Operation::Close),
        "buffer" | "dropping-buffer" | "sliding-buffer" | "chan" | "promise-chan" | "timeout"
        | "to-chan" | "to-chan!" | "to-chan!!" | "go" | "thread" | "io-thread" | "link"
        | "monitor" => None,
        _ => Some(Operation::Call),
    }
}

/// An instruction may pass the function on, as `(run! close! channels)` does, and not call it.
fn named_operation(here: &Instruction) -> Option<Operation> {
    let names = here.operands.iter().filter_map(Operand::function_name);
    names
        .filter(|(library, _)| library.is_async())
        .find_map(|(_, name)| operation_of(name))
}

/// True if the instruction may run code that `named_operation` knows nothing of.
fn calls_other_code(world: &World, here: &Instruction) -> bool {
    match here.callee() {
        Some((Library::Core, name)) => !world.is_pure(name),
        Some((library, _)) => !library.is_async(),
        None => matches!(here.op, Op::Call | Op::Interop(_)),
    }
}

impl Attempt<'_> {
    /// The code that outsiders may run, with the mark that it was under.
    pub(super) fn lost_code(&self) -> Vec<(GroupId, Option<Mark>)> {
        let mut lost = self.automata.machine.notes.lost_code.clone();
        if !self.escaped_channels().is_empty() {
            for payload in &self.automata.payloads {
                payload.visit(Traits::TRACKED, &mut |part| {
                    if let Value::Closure(closure) = part {
                        lost.insert((closure.group, None));
                    }
                });
            }
        }
        lost.into_iter().collect()
    }

    /// The channel operations that are written in a group and in the functions that it names.
    /// `with_calls` adds the other calls under `g/static`, whose commits must be proved too.
    fn written_sites(&mut self, group: GroupId, mark: Option<Mark>, with_calls: bool) -> Sites {
        let (world, mut sites) = (self.automata.machine.world, Vec::new());
        self.automata
            .machine
            .find_reachable(&[Value::closure(group, 0, vec![])], |_, function| {
                let Value::Closure(closure) = function else {
                    return false;
                };
                if !world.code.group(closure.group).is_model {
                    world.code.each_instruction(closure.group, &mut |at, here| {
                        let site = Site {
                            origin: Some(at),
                            mark: here.mark().or(mark),
                        };
                        let is_demanded = with_calls
                            && here.mark() == Some(Mark::Static)
                            && calls_other_code(world, here);
                        let operation =
                            named_operation(here).or(is_demanded.then_some(Operation::Call));
                        sites.extend(operation.map(|operation| (site, operation)));
                    });
                }
                false
            });
        sites
    }

    /// `sites_hold` says that counting has seen every site which the body's processes can reach.
    fn sites_past_budget(&mut self, body: GroupId, sites_hold: bool) -> Sites {
        let reported = self.report().into_iter().flat_map(|report| &report.sites);
        let explored: BTreeSet<_> = reported
            .filter_map(|it| self.automata.sites[it.site? as usize].0.origin)
            .collect();
        let mut sites = self.written_sites(body, None, !sites_hold);
        // A site that has met only unlinked channels so far may yet meet a linked one.
        sites.retain(|(site, _)| {
            (site.mark == Some(Mark::Static) && !sites_hold)
                || site.origin.is_some_and(|at| !explored.contains(&at))
        });
        sites
    }

    fn sites_of_outsiders(&mut self, escapes: &[(Escape, bool)]) -> Sites {
        let linked = || {
            escapes
                .iter()
                .filter(|(_, is_linked)| *is_linked)
                .map(|(escape, _)| escape.site)
        };
        let doubts_escape = |report: &Report| {
            report
                .sites
                .iter()
                .any(|site| site.doubt == Some(Doubt::Escaped))
        };
        if linked().next().is_none() && !self.report().is_some_and(doubts_escape) {
            return Vec::new();
        }
        let mut sites = Vec::from_iter(self.automata.machine.notes.loose_sites.iter().copied());
        for (group, mark) in self.lost_code() {
            sites.extend(self.written_sites(group, mark, true));
        }
        let demanded = linked().filter(|site| site.mark == Some(Mark::Static));
        sites.extend(demanded.map(|site| (site, Operation::Call)));
        sites
    }

    /// The sites that may reach a linked channel, unseen by the checker.
    pub(super) fn unexplored(&mut self, job: &Job, escapes: &[(Escape, bool)]) -> Sites {
        if job.protocols.is_empty() {
            return Vec::new();
        }
        let sites_hold = self.report().is_some_and(|report| report.sites_hold);
        let mut sites = Vec::new();
        if !self.is_complete() {
            sites.extend(self.sites_past_budget(job.body, sites_hold));
        }
        if self.is_complete() || sites_hold {
            sites.extend(self.sites_of_outsiders(escapes));
        }
        sites
    }
}
