//! A second, deliberately plain explorer that the checker is compared with.
//!
//! Every process keeps its identity, and every interleaving is explored. The checker's plan runs
//! beside the full monitor, and must give the same verdict on every commit.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use entente::check::format::program::{Branch, Buffer, Offer, Op};
use entente::check::format::report::{FindingKind, Mode};
use entente::check::{Program, Report};
use entente::protocol::{Action, Kind, Move, Protocol, SetId, SortId, StateSpace};

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    /// Each process's state, and the channels on which its put is parked. The first is main.
    processes: Vec<(u32, BTreeSet<u32>)>,
    /// The processes whose put a close has already shown to the monitor.
    counted: BTreeSet<usize>,
    buffers: Vec<VecDeque<u32>>,
    closed: Vec<bool>,
    set: SetId,
    residual: u32,
}

#[derive(Default)]
struct Node {
    next: Vec<usize>,
    able: BTreeSet<usize>,
    refuses: bool,
    spins: bool,
    steps_monitor: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub doubted: BTreeSet<(u32, u32)>,
    pub kinds: BTreeSet<FindingKind>,
    /// Some run ends, or aborts, with nothing wrong at its end.
    pub ends_well: bool,
    /// A close counted a put that is one branch of several. Runs were not followed past that.
    pub counted_a_choice: bool,
    pub counted_a_put: bool,
    pub left_a_process: bool,
}

struct Explorer<'a> {
    program: &'a Program,
    report: &'a Report,
    space: StateSpace,
    states: Vec<State>,
    ids: HashMap<State, usize>,
    node: Node,
    outcome: Outcome,
}

/// Explores a program, asserting at each commit that the report's plan acts as the full monitor.
pub fn explore(protocol: Arc<Protocol>, program: &Program, report: &Report) -> Option<Outcome> {
    let mut space = StateSpace::new(protocol);
    let channels = program.tables.channels.len();
    let mut processes = vec![(program.main, BTreeSet::new())];
    while let Op::Spawn { child, to } = *program.tables.op(processes[0].0) {
        processes[0].0 = to;
        processes.push((child, BTreeSet::new()));
    }
    let root = State {
        processes,
        counted: BTreeSet::new(),
        buffers: vec![VecDeque::new(); channels],
        closed: vec![false; channels],
        set: space.start_set().unwrap(),
        residual: 0,
    };
    let mut e = Explorer {
        program,
        report,
        space,
        states: vec![root.clone()],
        ids: HashMap::from([(root, 0)]),
        node: Node::default(),
        outcome: Outcome::default(),
    };
    let mut nodes = Vec::new();
    while let Some(state) = e.states.get(nodes.len()).cloned() {
        e.expand(&state);
        nodes.push(std::mem::take(&mut e.node));
        if nodes.len() > 400 {
            return None;
        }
    }
    e.judge_endless_runs(&nodes);
    Some(e.outcome)
}

fn reachable(nodes: &[Node], from: usize) -> BTreeSet<usize> {
    let (mut seen, mut pending) = (BTreeSet::from([from]), vec![from]);
    while let Some(node) = pending.pop() {
        pending.extend(nodes[node].next.iter().filter(|&&next| seen.insert(next)));
    }
    seen
}

impl<'a> Explorer<'a> {
    fn op(&self, state: &State, who: usize) -> &'a Op {
        self.program.tables.op(state.processes[who].0)
    }

    fn judge_endless_runs(&mut self, nodes: &[Node]) {
        let futures: Vec<_> = (0..nodes.len()).map(|n| reachable(nodes, n)).collect();
        for (at, future) in futures.iter().enumerate() {
            let state = &self.states[at].clone();
            let ops = (0..state.processes.len()).map(|who| self.op(state, who));
            if future
                .iter()
                .any(|&n| !futures[n].contains(&at) || nodes[n].refuses)
                || ops.clone().any(|op| matches!(op, Op::Abort))
            {
                continue;
            }
            let is_stuck = |&(who, op): &(usize, &Op)| {
                !matches!(op, Op::End) && future.iter().all(|&n| !nodes[n].able.contains(&who))
            };
            let stuck: Vec<_> = ops.enumerate().filter(is_stuck).collect();
            let is_unlinked = |id| self.program.tables.channel(id).link.is_none();
            let may_leave = self.program.session
                && self.program.leaves_parked
                && matches!(self.op(state, 0), Op::End)
                && future.iter().all(|&n| !nodes[n].steps_monitor)
                && stuck.iter().all(|(_, op)| op.channels().all(is_unlinked));
            let leaves = may_leave && self.judge_end(state) == (true, false);
            if let Some(&(first, _)) = stuck.first() {
                self.outcome.left_a_process |= leaves;
                let is_awaited = first == 0 || (self.program.session && !leaves);
                self.outcome.kinds.insert(match is_awaited {
                    true => FindingKind::Deadlock,
                    false => FindingKind::Leak,
                });
            }
            if nodes[at].spins {
                self.outcome.kinds.insert(FindingKind::Spin);
            }
        }
    }

    fn go(&mut self, mut state: State, moves: &[(usize, u32)]) {
        for &(who, to) in moves {
            state.processes[who] = (to, BTreeSet::new());
            state.counted.remove(&who);
            self.node.able.insert(who);
        }
        let id = *self.ids.entry(state.clone()).or_insert(self.states.len());
        if id == self.states.len() {
            self.states.push(state);
        }
        self.node.next.push(id);
    }

    fn expand(&mut self, state: &State) {
        let everyone = 0..state.processes.len();
        if everyone
            .clone()
            .all(|who| matches!(self.op(state, who), Op::End))
        {
            let (accepts, orphan) = self.judge_end(state);
            let kinds = &mut self.outcome.kinds;
            kinds.extend(orphan.then_some(FindingKind::Orphan));
            kinds.extend((!accepts).then_some(FindingKind::Incomplete));
            self.outcome.ends_well |= accepts && !orphan;
        }
        for who in everyone {
            match *self.op(state, who) {
                Op::End => {}
                Op::Abort => self.outcome.ends_well = true,
                Op::Choice { ref to } => to
                    .iter()
                    .for_each(|&to| self.go(state.clone(), &[(who, to)])),
                Op::NilPut { to, .. } => {
                    self.outcome.kinds.insert(FindingKind::NilPut);
                    self.go(state.clone(), &[(who, to)]);
                }
                Op::Close { channel, to, .. } => self.close(state, who, channel, to),
                Op::Select { ref branches, .. } => {
                    let mut ready = false;
                    for branch in branches {
                        ready |= self.branch(state, who, branch);
                    }
                    for branch in branches
                        .iter()
                        .filter(|b| b.offer == Offer::Default && !ready)
                    {
                        self.go(state.clone(), &[(who, branch.to.unwrap())]);
                    }
                }
                ref op => panic!("the naive explorer has no {op:?}"),
            }
        }
    }

    /// Whether the protocol may end, and whether a linked buffer holds a message.
    fn judge_end(&mut self, state: &State) -> (bool, bool) {
        let accepts = self.space.set_accepting(state.set).unwrap();
        let mut channels = self.program.tables.channels.iter().zip(&state.buffers);
        let orphan = channels.any(|(c, buffer)| {
            c.link.is_some() && c.buffer != Buffer::Promise && !buffer.is_empty()
        });
        match &self.report.residuals[0] {
            Some(residual) => {
                assert_eq!(residual.states[state.residual as usize].accepting, accepts)
            }
            None => assert!(accepts || self.report.plan.iter().all(|link| link.mode != Mode::Off)),
        }
        (accepts, orphan)
    }

    fn blocks_put(&self, state: &State, channel: u32) -> bool {
        let shape = self.program.tables.channel(channel);
        let full = state.buffers[channel as usize].len() as u64 == shape.size;
        shape.buffer == Buffer::None || (shape.buffer == Buffer::Fixed && full)
    }

    fn puts_on(&self, state: &State, who: usize, channel: u32, parked: bool) -> bool {
        self.op(state, who).branches().iter().any(|branch| {
            matches!(branch.offer, Offer::Put { channel: c, parked: p, .. }
                if c == channel && p == parked)
        })
    }

    fn close(&mut self, state: &State, who: usize, channel: u32, to: u32) {
        if state.closed[channel as usize] {
            return self.go(state.clone(), &[(who, to)]);
        }
        let mut ways = vec![state.clone()];
        for other in 0..state.processes.len() {
            if self.puts_on(state, other, channel, false)
                && self.blocks_put(state, channel)
                && !self.op(state, other).has_default()
            {
                for mut parked in ways.clone() {
                    parked.processes[other].1.insert(channel);
                    ways.push(parked);
                }
            }
        }
        for way in ways {
            for counted in self.count_waiting_puts(&way, channel) {
                for mut next in self.monitor(&counted, &[who], channel, Kind::Close, 0) {
                    next.closed[channel as usize] = true;
                    self.go(next, &[(who, to)]);
                }
            }
        }
        self.node.able.insert(who);
    }

    /// The states after the monitor has seen a `send` for the waiting puts, in every order.
    fn count_waiting_puts(&mut self, state: &State, channel: u32) -> Vec<State> {
        let shape = self.program.tables.channel(channel);
        let waits = |&p: &usize| {
            let has_begun =
                state.processes[p].1.contains(&channel) || self.puts_on(state, p, channel, true);
            has_begun && !self.op(state, p).has_default() && !state.counted.contains(&p)
        };
        let waiting: Vec<usize> = (0..state.processes.len()).filter(waits).collect();
        let counts = self.program.enqueues_at_close && shape.buffer != Buffer::None;
        let Some(link) = shape.link.filter(|_| counts && !waiting.is_empty()) else {
            return vec![state.clone()];
        };
        let send = self.action(link, Kind::Send);
        let every_sort = self.space.sorts(state.set, send).unwrap();
        if self
            .space
            .step(state.set, send, &every_sort)
            .unwrap()
            .is_none()
        {
            assert!(self.report.residuals[0].is_none());
            return vec![state.clone()];
        }
        if let Some(residual) = &self.report.residuals[0] {
            let mut expected = residual.states[state.residual as usize].expected.iter();
            let is_listed = expected.any(|step| matches!(step, Move::Act(it, _) if *it == send));
            assert!(is_listed || self.report.plan[link as usize].mode == Mode::Off);
        }
        let mut ways = Vec::new();
        for putter in waiting {
            let [
                Branch {
                    offer: Offer::Put { payload, .. },
                    ..
                },
            ] = *self.op(state, putter).branches()
            else {
                self.outcome.counted_a_choice = true;
                continue;
            };
            self.outcome.counted_a_put = true;
            // Being counted does not let a put complete.
            let able = self.node.able.clone();
            let passed = self.monitor(state, &[putter], channel, Kind::Send, payload);
            self.node.able = able;
            for mut next in passed {
                next.counted.insert(putter);
                ways.extend(self.count_waiting_puts(&next, channel));
            }
        }
        ways
    }

    fn action(&self, link: u32, kind: Kind) -> Action {
        let pair = &self.program.tables.links[link as usize];
        let [from, to] =
            [&pair.from, &pair.to].map(|role| self.space.protocol().role(role).unwrap());
        Action { kind, from, to }
    }

    /// Fires a branch if it can go, and says whether it is surely ready.
    fn branch(&mut self, state: &State, who: usize, branch: &Branch) -> bool {
        let received = |branch: &Branch, payload| {
            let on = branch.on.iter().find(|on| on.payload == payload);
            on.map_or(branch.to.unwrap(), |on| on.to)
        };
        let Some(channel) = branch.offer.channel() else {
            if branch.offer == Offer::Wait {
                self.go(state.clone(), &[(who, branch.to.unwrap())]);
            }
            return false;
        };
        let (c, shape) = (channel as usize, self.program.tables.channel(channel));
        let everyone = 0..state.processes.len();
        let front = state.buffers[c].front().copied();
        let is_parked = |p: usize| state.processes[p].1.contains(&channel);
        let fails = match branch.offer {
            Offer::Put { parked, .. } => !parked && !is_parked(who),
            _ => {
                front.is_none()
                    && !everyone
                        .clone()
                        .any(|p| is_parked(p) || self.puts_on(state, p, channel, true))
            }
        };
        if state.closed[c] && fails {
            self.node.spins = true;
            self.go(state.clone(), &[(who, branch.closed.unwrap())]);
            return true;
        }
        match (branch.offer, front) {
            (Offer::Put { payload, .. }, _) if shape.buffer == Buffer::None => {
                for taker in everyone {
                    let offers = self.op(state, taker).branches().iter();
                    for take in offers.filter(|b| b.offer == Offer::Take { channel }) {
                        let moves = [(who, branch.to.unwrap()), (taker, received(take, payload))];
                        for next in self.monitor(state, &[who, taker], channel, Kind::Sync, payload)
                        {
                            self.go(next.clone(), &moves);
                            self.go(next, &[moves[1], moves[0]]);
                        }
                    }
                }
            }
            (Offer::Put { payload, .. }, _) if !self.blocks_put(state, channel) => {
                let passed = match state.counted.contains(&who) {
                    true => vec![state.clone()],
                    false => self.monitor(state, &[who], channel, Kind::Send, payload),
                };
                for mut next in passed {
                    let buffer = &mut next.buffers[c];
                    buffer.push_back(payload);
                    match (shape.buffer, buffer.len() as u64 > shape.size) {
                        (Buffer::Promise, _) => buffer.truncate(1),
                        (Buffer::Dropping, true) => drop(buffer.pop_back()),
                        (Buffer::Sliding, true) => drop(buffer.pop_front()),
                        _ => {}
                    }
                    self.go(next, &[(who, branch.to.unwrap())]);
                }
                return true;
            }
            (Offer::Take { .. }, Some(payload)) => {
                for mut next in self.monitor(state, &[who], channel, Kind::Receive, 0) {
                    if shape.buffer != Buffer::Promise {
                        next.buffers[c].pop_front();
                    }
                    self.go(next, &[(who, received(branch, payload))]);
                }
                return true;
            }
            _ => {}
        }
        state.closed[c]
    }

    /// The states after each way in which the monitor lets a commit pass.
    fn monitor(
        &mut self,
        state: &State,
        ends: &[usize],
        channel: u32,
        kind: Kind,
        payload: u32,
    ) -> Vec<State> {
        self.node.able.extend(ends);
        let Some(link) = self.program.tables.channel(channel).link else {
            return vec![state.clone()];
        };
        let protocol = Arc::clone(self.space.protocol());
        let action = self.action(link, kind);
        self.node.steps_monitor = true;
        let values: &[&[&str]] = match payload {
            0 => &[&[], &["Long"], &["String"], &["Long", "String"]],
            2 => &[&["String"]],
            _ => &[&["Long"]],
        };
        let asks = self.space.sorts(state.set, action).unwrap();
        let mut passed = Vec::new();
        for labels in values {
            let has = |sort: &&SortId| labels.contains(&protocol.sort_label(**sort).as_str());
            let matching = |asks: &[SortId]| asks.iter().filter(has).copied().collect::<Vec<_>>();
            let set = self
                .space
                .step(state.set, action, &matching(&asks))
                .unwrap();
            let residual = match (
                &self.report.residuals[0],
                self.report.plan[link as usize].mode,
            ) {
                (_, Mode::Off) => Some(state.residual),
                (None, _) => set.map(|_| 0),
                (Some(residual), _) => {
                    let steps = &residual.states[state.residual as usize].steps;
                    steps
                        .iter()
                        .find(|step| step.action == action)
                        .and_then(|step| {
                            assert!(step.asks.is_empty() || step.asks == asks);
                            let mut cases = step.cases.iter();
                            Some(cases.find(|case| case.0 == matching(&step.asks))?.1)
                        })
                }
            };
            assert_eq!(set.is_some(), residual.is_some(), "the plan disagrees");
            if let Some((set, residual)) = set.zip(residual) {
                passed.push(State {
                    set,
                    residual,
                    ..state.clone()
                });
                continue;
            }
            for &who in &ends[..if asks.is_empty() { ends.len() } else { 1 }] {
                let site = self.op(state, who).site().unwrap();
                self.outcome.doubted.insert((site, link));
            }
        }
        if passed.is_empty() {
            self.node.refuses = true;
            self.outcome.kinds.insert(FindingKind::Violation);
        }
        passed
    }
}
