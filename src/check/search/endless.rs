//! Finds the faults of runs that never end: deadlocks, leaks and spins.
//!
//! Such a run ends up inside one strongly connected component of the state graph. If no edge leaves
//! the component, it is *terminal*, and a run that enters it stays for ever. A process that cannot
//! move in any of its states is stuck, even if other processes keep running.
//!
//! Other components give no findings, since a run can still leave them. But a run that stays in one
//! may be free of faults, which makes the other findings possible and not certain. The exception is
//! a spin that only a peer can end, since a peer may be silent for as long as it likes.

use rustc_hash::FxHashSet;

use super::Search;
use super::scratch::Scratch;
use super::store::Node;
use crate::check::format::program::{Buffer, ChannelId, SiteId};
use crate::check::format::report::FindingKind;
use crate::check::model::Model;
use crate::check::state::global::{Flags, Process};
use crate::check::support::components::for_each_component;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::{Commit, CommitKind};
use crate::check::transition::end;
use crate::check::transition::fault::{Fault, RunOutcome};
use crate::check::transition::fire::Successor;

/// Collects the faults and the best outcome of the components that it is shown.
struct ComponentJudge<'a> {
    search: &'a Search,
    model: &'a mut Model,
    scratch: &'a mut Scratch,
    found: Vec<(Fault, Vec<Node>)>,
    outcome: RunOutcome,
}

/// Adds the faults and outcomes of endless runs to a search that has stopped. Returns true if
/// reduction may have left out a fair endless run that would improve the best outcome.
pub fn judge_endless_runs(search: &mut Search, model: &mut Model, scratch: &mut Scratch) -> bool {
    let has_peers = model.tables().channels.iter().any(|it| it.peer.is_some());
    let mut judge = ComponentJudge {
        search,
        model,
        scratch,
        found: Vec::new(),
        outcome: search.best_outcome,
    };
    let mut escapable_cycles = Vec::new();
    search.for_each_component(|members, terminal| {
        let info = |&member: &Node| search.info[member as usize];
        // In an incomplete search, a commit that was not fired might have left the component.
        let trusted = search.complete || members.iter().all(|member| info(member).full);
        if terminal && trusted && !members.iter().any(|member| info(member).refuses) {
            judge.terminal(members);
        } else if search.complete && is_cycle(search, members) {
            members.sort_unstable();
            if has_peers && judge.spins_until_peer_acts(members) {
                judge.judge_spins(members);
            }
            if judge.outcome < RunOutcome::Clean {
                escapable_cycles.push(members.to_vec());
            }
        }
    });
    let is_finding = |fault: &Fault| matches!(fault, Fault::Finding(..));
    if !judge.found.is_empty() || search.witnesses.keys().any(is_finding) {
        for members in &escapable_cycles {
            if judge.outcome < RunOutcome::Clean {
                judge.judge_escapable_cycle(members);
            }
        }
    } else {
        judge.outcome = RunOutcome::Clean;
    }
    let ComponentJudge { found, outcome, .. } = judge;
    search.best_outcome = outcome;
    for (fault, nodes) in found {
        search.witnesses.entry(fault).or_default().extend(nodes);
    }
    search.reduced && outcome < RunOutcome::Clean && !escapable_cycles.is_empty()
}

/// Judges the protocols' end wherever a session may leave its remaining processes behind. The
/// plan needs this even where there is no finding, as when a ticker outlives the main process.
pub fn judge_idle_ends(
    search: &Search,
    model: &mut Model,
    scratch: &mut Scratch,
) -> Interruptible<()> {
    let is_idle = |node: Node| search.info[node as usize].idle;
    let nodes = 0..search.store.len() as Node;
    if !nodes.clone().any(is_idle) {
        return Ok(());
    }
    let edge = |node, i| {
        is_idle(node)
            .then(|| search.edge(node, i))?
            .map(|edge| edge.0)
    };
    let mut result = Ok(());
    for_each_component(nodes, edge, |members, terminal| {
        if terminal && is_idle(members[0]) && matches!(result, Ok(()) | Err(Interrupt::NeedsHost)) {
            let stuck = stuck_processes(search, model, scratch, members);
            if let Err(interrupt) = end::may_leave(model, &scratch.global, &stuck) {
                result = Err(interrupt);
            }
        }
    });
    result
}

/// The processes that can move in no state of a component. Leaves one of those states loaded.
fn stuck_processes(
    search: &Search,
    model: &mut Model,
    scratch: &mut Scratch,
    members: &[Node],
) -> FxHashSet<Process> {
    let mut stuck = FxHashSet::default();
    for &member in members {
        scratch.load(model, &search.store, member);
        if member == members[0] {
            stuck.extend(&scratch.global.processes);
        }
        for commit in &scratch.commits.list {
            for mover in commit.movers(&scratch.global) {
                stuck.remove(&mover);
            }
        }
        if stuck.is_empty() {
            break;
        }
    }
    stuck
}

fn is_cycle(search: &Search, members: &[Node]) -> bool {
    let mut targets = (0..).map_while(|i| search.edge(members[0], i));
    members.len() > 1 || targets.any(|(target, _)| target == members[0])
}

impl ComponentJudge<'_> {
    fn load(&mut self, node: Node) {
        self.scratch.load(self.model, &self.search.store, node);
    }

    fn record_outcome(&mut self, outcome: RunOutcome) {
        let outcome = outcome.after(&self.scratch.global, &self.model.program);
        self.outcome = self.outcome.max(outcome);
    }

    fn uses_closed_channel(&self, members: &[Node]) -> bool {
        let mut infos = members.iter().map(|&it| self.search.info[it as usize]);
        infos.any(|info| info.uses_closed_channel)
    }

    /// Whether a successor of the loaded state is among these sorted states.
    fn stays_in(&self, members: &[Node], successor: &Successor) -> bool {
        let state = self.scratch.effects.state(successor);
        let target = self.search.store.find(state);
        target.is_some_and(|target| members.binary_search(&target).is_ok())
    }

    fn any_dynamic(&self, sites: &[SiteId]) -> bool {
        sites.iter().any(|&s| self.model.tables().is_dynamic(s))
    }

    fn terminal(&mut self, members: &[Node]) {
        self.load(members[0]);
        let global = &self.scratch.global;
        if global.processes.is_empty() || global.flags.contains(Flags::ABORTING) {
            return;
        }
        let outcome = self.judge_waits(members).min(self.judge_spins(members));
        self.record_outcome(outcome);
    }

    /// Reports the processes that never move in a terminal component.
    fn judge_waits(&mut self, members: &[Node]) -> RunOutcome {
        let at_rest = self.scratch.commits.list.is_empty();
        let stuck = stuck_processes(self.search, self.model, self.scratch, members);
        if stuck.is_empty() {
            return RunOutcome::Clean;
        }
        let sites = stuck.iter().filter_map(|&p| self.model.op_of(p).site());
        let sites: Vec<SiteId> = sites.collect();
        let main_waits = stuck.iter().any(|process| process.is_main());
        let is_idle = members.iter().all(|&m| self.search.info[m as usize].idle);
        // Only a search that was cut short can lack the answer, and it proves nothing.
        let leaves =
            is_idle && end::may_leave(self.model, &self.scratch.global, &stuck).unwrap_or(true);
        let session_waits = self.model.program.session && !leaves;
        let kind = if main_waits || session_waits {
            FindingKind::Deadlock
        } else {
            FindingKind::Leak
        };
        // A session that keeps running beside an idle process does not fail.
        let fails = main_waits || (session_waits && at_rest);
        let outcome = match kind {
            FindingKind::Leak => RunOutcome::Leaking,
            _ => RunOutcome::excused_if(!fails || self.any_dynamic(&sites)),
        };
        let fault = Fault::finding(kind, sites);
        self.found.push((fault, members.to_vec()));
        outcome
    }

    /// Reports the operations that a terminal component repeats on a channel which stays closed.
    fn judge_spins(&mut self, members: &[Node]) -> RunOutcome {
        if !self.uses_closed_channel(members) {
            return RunOutcome::Clean;
        }
        let mut repeated = Vec::new();
        // If a cycle closes a channel, then it also makes that channel anew in each round.
        let mut renewed = FxHashSet::default();
        let mut does_work = false;
        for &member in members {
            self.load(member);
            for commit in &self.scratch.commits.list {
                match commit.kind {
                    CommitKind::ClosedPut | CommitKind::ClosedTake => {
                        let site = commit.site(self.model, &self.scratch.global);
                        repeated.push((commit.channel, site, member));
                    }
                    CommitKind::Close(_) => drop(renewed.insert(commit.channel)),
                    CommitKind::Resume(_) | CommitKind::Default | CommitKind::CloseAgain(_) => {}
                    _ => does_work = true,
                }
            }
        }
        repeated.retain(|(channel, ..)| !renewed.contains(channel));
        if repeated.is_empty() {
            return RunOutcome::Clean;
        }
        let sites: Vec<SiteId> = repeated.iter().filter_map(|&(_, site, _)| site).collect();
        // A loop that also does other work may be using the closed channel as a signal.
        let outcome = RunOutcome::excused_if(does_work || self.any_dynamic(&sites));
        let nodes = repeated.iter().map(|&(.., node)| node).collect();
        let fault = Fault::finding(FindingKind::Spin, sites);
        self.found.push((fault, nodes));
        outcome
    }

    /// True if the run goes idly round these sorted states, unless a peer sends or closes.
    fn spins_until_peer_acts(&mut self, members: &[Node]) -> bool {
        use CommitKind::{ClosedPut, ClosedTake, Default, PeerCloses, PeerSends, Resume};
        let is_own = |commit: &Commit| !matches!(commit.kind, PeerSends | PeerCloses);
        let is_idle =
            |commit: &Commit| matches!(commit.kind, ClosedPut | ClosedTake | Default | Resume(_));
        self.uses_closed_channel(members)
            && members.iter().all(|&member| {
                self.load(member);
                let commits = &self.scratch.commits.list;
                if !commits.iter().any(is_own)
                    || !commits.iter().all(|it| !is_own(it) || is_idle(it))
                    || self.scratch.fire(self.model, 0, commits.len()).is_err()
                {
                    return false;
                }
                let effects = &self.scratch.effects;
                let mut own = effects.successors.iter().filter(|it| is_own(&it.commit));
                own.all(|successor| self.stays_in(members, successor))
            })
    }

    /// The end of a buffer at which another process can get in first and so disable this commit.
    /// The flag is true for the end at which messages enter.
    fn contested_end(&self, commit: &Commit) -> Option<(ChannelId, bool)> {
        let channel = commit.channel?;
        match (commit.kind, self.model.tables().channel(channel).buffer) {
            (CommitKind::Dequeue, Buffer::Promise) => None,
            (CommitKind::Dequeue, _) => Some((channel, false)),
            (CommitKind::Enqueue | CommitKind::CountedEnqueue, Buffer::Fixed) => {
                Some((channel, true))
            }
            _ => None,
        }
    }

    /// Counts a cycle that a run could leave as a clean endless run, if a fair scheduler may stay
    /// in it. A scheduler is unfair if it never runs a process that is always able to move.
    ///
    /// A loop with no channel operation does not count, since it is assumed to end.
    fn judge_escapable_cycle(&mut self, members: &[Node]) {
        let mut moved = FxHashSet::default();
        let mut contested = FxHashSet::default();
        let mut communicates = false;
        for &member in members {
            self.load(member);
            // A commit that the search left out may need the host. It is then not in the cycle.
            let _ = self
                .scratch
                .fire(self.model, 0, self.scratch.commits.list.len());
            for successor in &self.scratch.effects.successors {
                if self.stays_in(members, successor) {
                    moved.extend(successor.commit.movers(&self.scratch.global));
                    contested.extend(self.contested_end(&successor.commit));
                    communicates |= !matches!(successor.commit.kind, CommitKind::Resume(_));
                }
            }
        }
        let starved = self.scratch.commits.list.iter().any(|commit| {
            let mut movers = commit.movers(&self.scratch.global);
            let process = self.scratch.global.processes[commit.actor as usize];
            let never_waits = self.model.op_of(process).has_default();
            movers.all(|mover| !moved.contains(&mover))
                && (never_waits
                    || self
                        .contested_end(commit)
                        .is_none_or(|it| !contested.contains(&it)))
        });
        if communicates && !starved {
            self.record_outcome(RunOutcome::Clean);
        }
    }
}
