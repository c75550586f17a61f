//! The ways to choose the next process.
//!
//! A random walk finds bugs that need many switches close together. PCT (Burckhardt and others,
//! 2010) always runs the process of highest priority, and lowers one at a few random moments. It
//! finds bugs that need one process to get far ahead. A script lists where a run differs from the
//! *default* choice, so a shorter script is a simpler run.
//!
//! Every strategy is fair: a process that stays ready runs in the end. Otherwise a loop that polls
//! would look as if it never ended.

use super::random::Random;

/// Choosing this in place of a process lets the next timeout fire early.
pub const CLOCK: u32 = 0;

/// A process that keeps running has to give way after this many decisions, on average.
const TIME_SLICE: u32 = 256;

/// The most priority changes in a run of PCT.
pub const MAX_CHANGES: u32 = 3;

/// The most that a random walk's odds against a switch are doubled.
pub const MAX_CALM: u32 = 10;

/// A decision at which a run does not make the default choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deviation {
    pub decision: u32,
    pub choice: u32,
}

/// All that is needed to make a run's decisions again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    /// The deviations are in the order of their decisions.
    Script(Vec<Deviation>),
    /// One decision in 2 to the power of `calm` is made afresh. The others keep the last process.
    Walk { seed: u32, calm: u32 },
    /// The priorities change `changes` times within the first `length` decisions.
    Priorities {
        seed: u32,
        changes: u32,
        length: u32,
    },
}

impl Plan {
    /// A plan for a run that is expected to make about `length` decisions.
    pub fn draw(random: &mut Random, length: u32) -> Self {
        let seed = random.next() as u32;
        let length = length.max(8);
        if !random.one_in(3) {
            // Every scale is as likely, from a switch at each decision to one in the whole run.
            let calm = random.below(length.ilog2().min(MAX_CALM) + 1);
            Self::Walk { seed, calm }
        } else {
            Self::Priorities {
                seed,
                changes: random.below(MAX_CHANGES + 1),
                length,
            }
        }
    }
}

fn ends_slice(decision: u32) -> bool {
    // Slices of a fixed length could fall into step with a loop, and never end inside it.
    decision >= TIME_SLICE && Random::new(decision.into()).next() % u64::from(TIME_SLICE) == 0
}

/// Keeps the last process running. When it waits or its slice ends, the next in turn takes over.
pub fn default_process(decision: u32, ready: &[u32], last: u32) -> u32 {
    let first = last.wrapping_add(ends_slice(decision).into());
    let processes = ready.iter().copied().filter(|&id| id != CLOCK);
    processes
        .min_by_key(|id| id.wrapping_sub(first))
        .unwrap_or(CLOCK)
}

/// The first branch in a short run. In a long one, every branch gets its turn.
pub fn default_branch(decision: u32, branches: u32) -> u32 {
    if decision < TIME_SLICE {
        0
    } else {
        Random::new(decision.into()).below(branches)
    }
}

/// A plan under way.
pub enum Strategy {
    /// The deviations still to come, with the next one last.
    Script(Vec<Deviation>),
    Walk(Walk),
    Priorities(Priorities),
}

impl Strategy {
    pub fn new(plan: &Plan) -> Self {
        match *plan {
            Plan::Script(ref script) => Self::Script(script.iter().rev().copied().collect()),
            Plan::Walk { seed, calm } => Self::Walk(Walk::new(seed, calm)),
            Plan::Priorities {
                seed,
                changes,
                length,
            } => Self::Priorities(Priorities::new(seed, changes, length)),
        }
    }

    /// One of the ready processes, or `None` for the default.
    pub fn process(&mut self, decision: u32, ready: &[u32], last: u32) -> Option<u32> {
        match self {
            Self::Script(script) => due(script, decision).filter(|id| ready.contains(id)),
            Self::Walk(walk) => walk.process(ready, last),
            Self::Priorities(priorities) => priorities.process(decision, ready),
        }
    }

    pub fn branch(&mut self, decision: u32, branches: u32) -> Option<u32> {
        match self {
            Self::Script(script) => due(script, decision).filter(|&branch| branch < branches),
            Self::Walk(Walk { random, .. }) | Self::Priorities(Priorities { random, .. }) => {
                Some(random.below(branches))
            }
        }
    }
}

fn due(script: &mut Vec<Deviation>, decision: u32) -> Option<u32> {
    if script.last()?.decision != decision {
        return None;
    }
    script.pop().map(|deviation| deviation.choice)
}

pub struct Walk {
    random: Random,
    odds_against_switch: u32,
    /// If every timeout fired at once, the work that it guards would never be explored.
    odds_against_clock: u32,
}

impl Walk {
    fn new(seed: u32, calm: u32) -> Self {
        let mut random = Random::new(seed.into());
        Self {
            odds_against_switch: 1 << calm,
            odds_against_clock: 1 << random.below(6),
            random,
        }
    }

    fn process(&mut self, ready: &[u32], last: u32) -> Option<u32> {
        if !self.random.one_in(self.odds_against_switch) && last != CLOCK && ready.contains(&last) {
            return Some(last);
        }
        let chosen = ready[self.random.below(ready.len() as u32) as usize];
        (chosen != CLOCK || self.random.one_in(self.odds_against_clock)).then_some(chosen)
    }
}

pub struct Priorities {
    random: Random,
    /// By process. A process that has never been lowered has a positive one.
    priorities: Vec<i64>,
    /// The decisions at which the running process is lowered, with the next one last.
    changes: Vec<u32>,
    lowest: i64,
}

impl Priorities {
    fn new(seed: u32, changes: u32, length: u32) -> Self {
        let mut random = Random::new(seed.into());
        let mut changes: Vec<_> = (0..changes).map(|_| random.below(length)).collect();
        changes.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            random,
            priorities: Vec::new(),
            changes,
            lowest: 0,
        }
    }

    fn highest(&mut self, ready: &[u32]) -> Option<usize> {
        let needed = *ready.iter().max()? as usize + 1;
        while self.priorities.len() < needed {
            self.priorities.push((self.random.next() >> 1) as i64);
        }
        let ids = ready.iter().map(|&id| id as usize);
        ids.max_by_key(|&id| self.priorities[id])
    }

    fn process(&mut self, decision: u32, ready: &[u32]) -> Option<u32> {
        let mut chosen = self.highest(ready)?;
        let is_change = self.changes.last().is_some_and(|&at| at <= decision);
        if is_change {
            self.changes.pop();
        }
        if is_change || self.random.one_in(TIME_SLICE) {
            self.lowest -= 1;
            self.priorities[chosen] = self.lowest;
            chosen = self.highest(ready)?;
        }
        if chosen == CLOCK as usize {
            // Each timeout counts as a process of its own.
            self.priorities[chosen] = (self.random.next() >> 1) as i64;
        }
        Some(chosen as u32)
    }
}
