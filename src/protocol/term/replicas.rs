//! The state of several equal parts that run side by side, such as the workers of a pool.
//!
//! It does not say which part is where. It only counts how many rounds are at each point, so
//! "worker 1 is busy and worker 2 is idle" is the same state as the other way round.
//! `causal::replicas` derives such terms.

use smallvec::{SmallVec, smallvec};

use super::Term;
use super::backlog::{Held, Queue, WINDOW};
use crate::protocol::action::Action;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Replicas {
    /// What each replica repeats. It is `END` once no further round may begin.
    pub round: Term,
    /// How many replicas there are.
    pub copies: u32,
    pub policy: Policy,
    /// Sorted by stage.
    pub cohorts: SmallVec<[Cohort; 4]>,
    pub held: Option<Box<Held>>,
}

/// How an action finds the round that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    /// Every round is the same sequence, and an action goes to the oldest round that lacks it.
    InTurn,
    /// Every round begins with a job. A dequeue goes to the oldest job, and a result to any round.
    Pool(Job),
}

/// How every round of a pool begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub put: Action,
    /// Whether every round ends with a message to the job's sender. If so, the sender must wait for
    /// a free replica before it puts another job.
    pub answered: bool,
}

/// A number of rounds that all still have to do the same term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cohort {
    pub stage: Stage,
    pub term: Term,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// One step of a round that runs in turn. Each step has a cohort, in order, even if empty.
    Step,
    /// The round's job is in the queue. These cohorts are kept oldest first.
    Queued,
    /// The round's job has been taken.
    Busy,
    /// A result has been sent, and only its dequeue is left.
    Sent,
    /// The round must still begin. This is for replicas that run once and do not loop.
    NotBegun,
}

impl Cohort {
    pub fn new(stage: Stage, term: Term, count: u64) -> Self {
        Self { stage, term, count }
    }

    /// Cohorts with the same rank keep the order in which they were added.
    fn rank(&self) -> (Stage, Term) {
        match self.stage {
            Stage::Step | Stage::Queued => (self.stage, Term::NONE),
            _ => (self.stage, self.term),
        }
    }
}

/// Every step clones a few of these, and the derived clone would copy the cohorts one by one.
impl Clone for Replicas {
    fn clone(&self) -> Self {
        let cohorts = SmallVec::from_slice(&self.cohorts);
        let held = self.held.clone();
        Self {
            cohorts,
            held,
            ..*self
        }
    }
}

impl Replicas {
    pub fn in_turn(round: Term, steps: &[Term], copies: u32) -> Self {
        let cohorts = steps.iter().map(|&step| Cohort::new(Stage::Step, step, 0));
        Self {
            round,
            copies,
            policy: Policy::InTurn,
            cohorts: cohorts.collect(),
            held: None,
        }
    }

    pub fn pool(round: Term, job: Job, copies: u32, repeats: bool) -> Self {
        let once = Cohort::new(Stage::NotBegun, round, copies.into());
        Self {
            round: if repeats { round } else { Term::END },
            copies,
            policy: Policy::Pool(job),
            cohorts: if repeats {
                smallvec![]
            } else {
                smallvec![once]
            },
            held: None,
        }
    }

    /// What is left to do of the rounds that have begun or must begin.
    pub fn owed(&self) -> impl Iterator<Item = Cohort> {
        self.cohorts.iter().copied().filter(|it| it.count > 0)
    }

    pub fn held_queues(&self) -> &[Queue] {
        self.held.as_ref().map_or(&[], |held| &held.queues)
    }

    pub fn held_kinds(&self) -> &[Term] {
        self.held.as_ref().map_or(&[], |held| &held.kinds)
    }

    /// What is left to do of the rounds, and of each kind of job that is held.
    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        let held = self.held.iter_mut().flat_map(|held| &mut held.kinds);
        let owed = self.cohorts.iter_mut().filter(|it| it.count > 0);
        owed.map(|cohort| &mut cohort.term).chain(held)
    }

    /// Whether a monitor holds some of its rounds, or perhaps could.
    pub fn has_long_queue(&self) -> bool {
        let is_long =
            |it: &Cohort| matches!(it.stage, Stage::Step | Stage::Sent) && it.count > WINDOW;
        self.held.is_some()
            || self.cohorts.iter().any(is_long)
            || self.count(Stage::Queued) > WINDOW
    }

    pub fn heap_bytes(&self) -> usize {
        let spilled = usize::from(self.cohorts.spilled());
        let held = size_of_val(self.held_queues()) + size_of_val(self.held_kinds());
        size_of::<Self>() + held + spilled * self.cohorts.capacity() * size_of::<Cohort>()
    }

    pub fn is_finished(&self) -> bool {
        self.round == Term::END && self.owed().next().is_none()
    }

    /// The cohorts at a stage, each with its index. Where order is kept, the oldest is first.
    pub fn at(&self, stage: Stage) -> impl Iterator<Item = (usize, Cohort)> {
        let start = self.cohorts.partition_point(|it| it.stage < stage);
        let rest = (start..).zip(self.cohorts[start..].iter().copied());
        rest.take_while(move |(_, cohort)| cohort.stage == stage)
    }

    pub fn count(&self, stage: Stage) -> u64 {
        self.at(stage).map(|(_, cohort)| cohort.count).sum()
    }

    /// Takes one round out of a cohort. The indices of the cohorts stay as they are.
    pub fn remove(&mut self, index: usize) {
        self.cohorts[index].count -= 1;
    }

    /// Adds one round, as the youngest at its stage. This may move other cohorts.
    pub fn add(&mut self, stage: Stage, term: Term) {
        let cohort = Cohort::new(stage, term, 1);
        let index = self
            .cohorts
            .partition_point(|it| it.rank() <= cohort.rank());
        self.cohorts.reserve_exact(1);
        self.cohorts.insert(index, cohort);
    }

    /// Sorts and merges the cohorts and drops the empty ones, so that equal states are equal.
    pub fn normalise(&mut self) {
        if self.policy == Policy::InTurn {
            return;
        }
        let cohorts = &mut self.cohorts;
        cohorts.retain(|it| it.term != Term::END && it.count > 0);
        let unordered = cohorts.partition_point(|it| it.stage <= Stage::Queued);
        cohorts[unordered..].sort_unstable_by_key(Cohort::rank);
        cohorts.dedup_by(|later, earlier| {
            let same = (later.stage, later.term) == (earlier.stage, earlier.term);
            earlier.count += if same { later.count } else { 0 };
            same
        });
    }
}
