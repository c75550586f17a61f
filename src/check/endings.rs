//! How runs end, and the runs that never do: deadlocks, leaks, spins, and good endless runs.
//!
//! An endless run stays in one strongly connected component. A fault of this kind is certain only in
//! a terminal one, since from any other the run can still move on.

use rustc_hash::FxHashSet;

use super::commit::{Commit, How};
use super::components::for_each_component;
use super::fault::{Fate, Fault};
use super::fire::Effects;
use super::host::{Flow, Stop};
use super::model::Model;
use super::program::{Buffer, ChannelId, ProtocolId, SiteId};
use super::report::FindingKind;
use super::search::{Bench, Search};
use super::store::Node;
use super::world::{Flags, Process, World};

struct Judge<'a> {
    search: &'a Search,
    model: &'a mut Model,
    bench: &'a mut Bench,
    found: Vec<(Fault, Vec<Node>)>,
    fate: Fate,
}

/// Adds the faults and fates of the endless runs to a search that has stopped. Returns whether
/// a fair run round some cycle, which reduction may have left out, would change the fate.
pub fn judge_endings(search: &mut Search, model: &mut Model, bench: &mut Bench) -> bool {
    let mut judge = Judge {
        search,
        model,
        bench,
        found: Vec::new(),
        fate: search.fate,
    };
    let mut open_cycles = Vec::new();
    search.for_each_component(|members, terminal| {
        let facts = |&member: &Node| search.facts[member as usize];
        // What a search that was cut short left out might have been a way out.
        let trusted = search.complete || members.iter().all(|member| facts(member).full);
        if terminal && trusted && !members.iter().any(|member| facts(member).refuses) {
            judge.terminal(members);
        } else if search.complete && judge.fate < Fate::Clean && is_cycle(search, members) {
            members.sort_unstable();
            open_cycles.push(members.to_vec());
        }
    });
    let is_finding = |fault: &Fault| matches!(fault, Fault::Finding(..));
    if !judge.found.is_empty() || search.witnesses.keys().any(is_finding) {
        for members in &open_cycles {
            if judge.fate < Fate::Clean {
                judge.open_cycle(members);
            }
        }
    } else {
        judge.fate = Fate::Clean;
    }
    let Judge { found, fate, .. } = judge;
    search.fate = fate;
    for (fault, nodes) in found {
        search.witnesses.entry(fault).or_default().extend(nodes);
    }
    search.reduced && fate < Fate::Clean && !open_cycles.is_empty()
}

/// Judges the protocols' end wherever a session may leave its remaining processes behind. The
/// plan needs this even where there is no finding, as when a ticker outlives the main process.
pub fn judge_idle_ends(search: &Search, model: &mut Model, bench: &mut Bench) -> Flow<()> {
    let is_idle = |node: Node| search.facts[node as usize].idle;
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
        if terminal && is_idle(members[0]) && matches!(result, Ok(()) | Err(Stop::Ask)) {
            let stuck = stuck_processes(search, model, bench, members);
            if let Err(stop) = model.may_leave(&bench.world, &stuck) {
                result = Err(stop);
            }
        }
    });
    result
}

/// The processes that can move in no state of a component. Leaves one of those states loaded.
fn stuck_processes(
    search: &Search,
    model: &mut Model,
    bench: &mut Bench,
    members: &[Node],
) -> FxHashSet<Process> {
    let mut stuck = FxHashSet::default();
    for &member in members {
        bench.load(model, &search.store, member);
        if member == members[0] {
            stuck.extend(&bench.world.processes);
        }
        for commit in &bench.commits.list {
            for mover in commit.movers(&bench.world) {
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

impl Judge<'_> {
    fn load(&mut self, node: Node) {
        self.bench.load(self.model, &self.search.store, node);
    }

    fn reach(&mut self, fate: Fate) {
        let fate = fate.after(&self.bench.world, &self.model.program);
        self.fate = self.fate.max(fate);
    }

    fn any_dynamic(&self, sites: &[SiteId]) -> bool {
        sites.iter().any(|&s| self.model.tables().is_dynamic(s))
    }

    fn terminal(&mut self, members: &[Node]) {
        self.load(members[0]);
        let world = &self.bench.world;
        if world.processes.is_empty() || world.flags.has(Flags::ABORTING) {
            return;
        }
        let fate = self.waits(members).min(self.spins(members));
        self.reach(fate);
    }

    /// Finds the processes that never move.
    fn waits(&mut self, members: &[Node]) -> Fate {
        let at_rest = self.bench.commits.list.is_empty();
        let stuck = stuck_processes(self.search, self.model, self.bench, members);
        if stuck.is_empty() {
            return Fate::Clean;
        }
        let sites = stuck.iter().filter_map(|&p| self.model.op_of(p).site());
        let sites: Vec<SiteId> = sites.collect();
        let main_waits = stuck.iter().any(|process| process.is_main());
        let is_idle = members.iter().all(|&m| self.search.facts[m as usize].idle);
        // Only a search that was cut short can lack the answer, and it proves nothing.
        let leaves = is_idle
            && self
                .model
                .may_leave(&self.bench.world, &stuck)
                .unwrap_or(true);
        let session_waits = self.model.program.session && !leaves;
        let kind = if main_waits || session_waits {
            FindingKind::Deadlock
        } else {
            FindingKind::Leak
        };
        // A session that keeps running beside an idle process does not fail.
        let fails = main_waits || (session_waits && at_rest);
        let fate = Fate::excused_if(!fails || self.any_dynamic(&sites));
        let fault = Fault::finding(kind, sites);
        self.found.push((fault, members.to_vec()));
        fate
    }

    /// Finds the operations that repeat on a channel which stays closed.
    fn spins(&mut self, members: &[Node]) -> Fate {
        let uses_closed = |&m: &Node| self.search.facts[m as usize].uses_closed_channel;
        if !members.iter().any(uses_closed) {
            return Fate::Clean;
        }
        let mut repeated = Vec::new();
        // A channel that is closed within a cycle is a new one each time round.
        let mut renewed = FxHashSet::default();
        let mut does_work = false;
        for &member in members {
            self.load(member);
            for commit in &self.bench.commits.list {
                match commit.how {
                    How::ClosedPut | How::ClosedTake => {
                        let site = commit.site(self.model, &self.bench.world);
                        repeated.push((commit.channel, site, member));
                    }
                    How::Close(_) => drop(renewed.insert(commit.channel)),
                    How::Resume(_) | How::Default | How::CloseAgain(_) => {}
                    _ => does_work = true,
                }
            }
        }
        repeated.retain(|(channel, ..)| !renewed.contains(channel));
        if repeated.is_empty() {
            return Fate::Clean;
        }
        let sites: Vec<SiteId> = repeated.iter().filter_map(|&(_, site, _)| site).collect();
        // A loop that still does its work may use the closed channel as an open gate.
        let fate = Fate::excused_if(does_work || self.any_dynamic(&sites));
        let nodes = repeated.iter().map(|&(.., node)| node).collect();
        let fault = Fault::finding(FindingKind::Spin, sites);
        self.found.push((fault, nodes));
        fate
    }

    /// The end of a buffer at which another process can get in first and disable this commit.
    fn contest(&self, commit: &Commit) -> Option<(ChannelId, bool)> {
        let channel = commit.channel?;
        match (commit.how, self.model.tables().channel(channel).buffer) {
            (How::Dequeue, Buffer::Promise) => None,
            (How::Dequeue, _) => Some((channel, false)),
            (How::Enqueue | How::CountedEnqueue, Buffer::Fixed) => Some((channel, true)),
            _ => None,
        }
    }

    /// A run may stay for ever in a cycle that it could leave, unless that takes a scheduler
    /// which never runs some process. A loop with no channel operation is taken to end.
    fn open_cycle(&mut self, members: &[Node]) {
        let mut moved = FxHashSet::default();
        let mut contested = FxHashSet::default();
        let mut communicates = false;
        for &member in members {
            self.load(member);
            // A commit that the search left out may lack its edge, and is then no part of it.
            let _ = self
                .bench
                .fire(self.model, 0, self.bench.commits.list.len());
            let effects = &self.bench.effects;
            for successor in &effects.successors {
                let target = self.search.store.find(effects.state(successor));
                if target.is_some_and(|target| members.binary_search(&target).is_ok()) {
                    moved.extend(successor.commit.movers(&self.bench.world));
                    contested.extend(self.contest(&successor.commit));
                    communicates |= !matches!(successor.commit.how, How::Resume(_));
                }
            }
        }
        let starved = self.bench.commits.list.iter().any(|commit| {
            let mut movers = commit.movers(&self.bench.world);
            let process = self.bench.world.processes[commit.who as usize];
            let never_waits = self.model.op_of(process).has_default();
            movers.all(|mover| !moved.contains(&mover))
                && (never_waits
                    || self
                        .contest(commit)
                        .is_none_or(|it| !contested.contains(&it)))
        });
        if communicates && !starved {
            self.reach(Fate::Clean);
        }
    }
}

impl Model {
    /// Whether the session could leave the processes of `world` behind, if they stay like this.
    pub fn is_idle(&self, world: &World, commits: &[Commit]) -> bool {
        self.program.leaves_parked
            && self.program.session
            && !world.processes.is_empty()
            && !world.flags.has(Flags::ABORTING)
            && !world.processes.iter().any(|process| process.is_main())
            && commits.iter().all(|commit| commit.action().is_none())
    }

    /// Whether a session that stays idle in `world` ends well without its stuck processes.
    fn may_leave(&mut self, world: &World, stuck: &FxHashSet<Process>) -> Flow<bool> {
        let mut awaited = stuck.iter().flat_map(|&p| self.op_of(p).channels());
        if awaited.any(|channel| self.view(world, channel).link.is_some()) {
            return Ok(false);
        }
        drop(awaited);
        let has_orphan = self.has_orphan(world);
        Ok(self.protocols_may_end(world)? && !has_orphan)
    }

    /// Whether a linked channel is left with a message in it. The plan keeps such links on.
    fn has_orphan(&mut self, world: &World) -> bool {
        let mut found = world.flags.has(Flags::ORPHANED);
        for &(channel, _) in &world.channels {
            if let Some(link) = self.orphan_in(world, channel) {
                found = true;
                self.seen.orphaned_links.insert(link);
            }
        }
        found
    }

    /// Whether every protocol may end here. The plan must give the same answer.
    fn protocols_may_end(&mut self, world: &World) -> Flow<bool> {
        let mut all_accept = true;
        for (protocol, watcher) in self.watchers.iter_mut().enumerate() {
            let accepts = watcher.end(world.watches[protocol]);
            all_accept &= self.requests.relay(protocol as ProtocolId, accepts)?;
        }
        Ok(all_accept)
    }

    /// Judges the runs that stop in `world`: by an exception, or because every process has ended.
    pub fn stop(&mut self, world: &World, effects: &mut Effects) -> Flow<()> {
        let mut fate = Fate::Clean;
        if !world.flags.has(Flags::ABORTING) {
            if !world.processes.is_empty() {
                return Ok(());
            }
            let orphaned = self.has_orphan(world);
            let incomplete = !self.protocols_may_end(world)?;
            for (found, kind) in [
                (orphaned, FindingKind::Orphan),
                (incomplete, FindingKind::Incomplete),
            ] {
                if found {
                    effects.faults.push((Fault::finding(kind, []), None));
                    fate = Fate::excused_if(self.program.lenient);
                }
            }
        }
        effects.fate = effects.fate.max(fate.after(world, &self.program));
        Ok(())
    }
}
