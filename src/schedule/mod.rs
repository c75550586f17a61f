//! Decides which process of a simulated program runs next.
//!
//! The host runs the program. Whenever more than one thing can happen, it asks a [`Scheduler`],
//! which follows one strategy for the whole run and records its answers. The record is a
//! [`Schedule`]: a short text that gives the same answers again.
//!
//! ```
//! use entente::schedule::{Schedule, Scheduler, Settings};
//!
//! let mut scheduler = Scheduler::exploring(42, Settings::default());
//! scheduler.begin_run();
//! let first = scheduler.choose_process(&[1, 2, 3], 1, None);
//! let text = scheduler.schedule(Default::default(), false).to_string();
//!
//! let mut again = Scheduler::replaying(text.parse::<Schedule>()?);
//! again.begin_run();
//! assert_eq!(again.choose_process(&[1, 2, 3], 1, None), first);
//! # Ok::<(), entente::Error>(())
//! ```
//!
//! | File | Does |
//! |---|---|
//! | `strategy.rs` | Chooses at random, by priorities, or from a script |
//! | `format.rs` | Writes and reads a schedule |
//! | `shrink.rs` | Proposes simpler schedules, for the host to try |

mod format;
mod random;
mod shrink;
mod strategy;

pub use format::{Footprint, Schedule, Settings};
pub use strategy::CLOCK;

use random::Random;
use strategy::{Deviation, Plan, Strategy, default_branch, default_process};

/// A script of more deviations is too long to stand in a test, so its plan is written instead.
const MAX_WRITTEN_DEVIATIONS: usize = 40;

enum Source {
    Exploration { seed: u64, runs: u64 },
    Replay(Schedule),
}

/// Makes the decisions of one run at a time.
pub struct Scheduler {
    source: Source,
    settings: Settings,
    plan: Plan,
    strategy: Strategy,
    data_seed: u32,
    decisions: u32,
    deviations: Vec<Deviation>,
    /// The host has overruled the strategy, so the plan alone no longer gives this run.
    steered: bool,
}

impl Scheduler {
    /// A scheduler whose runs all differ, and are the same for the same seed.
    pub fn exploring(seed: u64, settings: Settings) -> Self {
        Self::new(Source::Exploration { seed, runs: 0 }, settings)
    }

    /// A scheduler whose runs all follow this schedule.
    pub fn replaying(schedule: Schedule) -> Self {
        let settings = schedule.settings;
        Self::new(Source::Replay(schedule), settings)
    }

    fn new(source: Source, settings: Settings) -> Self {
        let plan = Plan::Script(Vec::new());
        Self {
            source,
            settings,
            strategy: Strategy::new(&plan),
            plan,
            data_seed: 0,
            decisions: 0,
            deviations: Vec::new(),
            steered: false,
        }
    }

    /// Starts a run, and gives the seed for the program's own random numbers.
    pub fn begin_run(&mut self) -> u32 {
        (self.plan, self.data_seed) = match &mut self.source {
            Source::Replay(schedule) => (schedule.plan.clone(), schedule.data_seed),
            Source::Exploration { seed, runs } => {
                let mut random = Random::new(Random::new(*seed).next() ^ *runs);
                *runs += 1;
                (
                    Plan::draw(&mut random, self.decisions),
                    random.next() as u32,
                )
            }
        };
        self.strategy = Strategy::new(&self.plan);
        self.decisions = 0;
        self.deviations.clear();
        self.steered = false;
        self.data_seed
    }

    /// Gives one of the `ready` processes, of which there must be some. `last` is the one that ran
    /// last. If the host has `wanted` one, that is only recorded.
    pub fn choose_process(&mut self, ready: &[u32], last: u32, wanted: Option<u32>) -> u32 {
        let usual = default_process(self.decisions, ready, last);
        let chosen = wanted.or_else(|| self.strategy.process(self.decisions, ready, last));
        self.record(chosen, usual, wanted.is_some())
    }

    /// Gives the branch of an `alts` to try first, as a number below `branches`.
    pub fn choose_branch(&mut self, branches: u32, wanted: Option<u32>) -> u32 {
        let usual = default_branch(self.decisions, branches);
        let chosen = wanted.or_else(|| self.strategy.branch(self.decisions, branches));
        self.record(chosen, usual, wanted.is_some())
    }

    fn record(&mut self, chosen: Option<u32>, usual: u32, steered: bool) -> u32 {
        let choice = chosen.unwrap_or(usual);
        if choice != usual {
            let decision = self.decisions;
            self.deviations.push(Deviation { decision, choice });
        }
        self.decisions = self.decisions.saturating_add(1);
        self.steered |= steered;
        choice
    }

    /// The run so far as a script, which is the form that can be shrunk.
    pub fn script(&self, footprint: Footprint, used_data: bool) -> Schedule {
        Schedule {
            settings: self.settings,
            footprint,
            data_seed: if used_data { self.data_seed } else { 0 },
            plan: Plan::Script(self.deviations.clone()),
        }
    }

    /// The run so far in a short form. `used_data` says that the program drew a random number.
    pub fn schedule(&self, footprint: Footprint, used_data: bool) -> Schedule {
        let mut schedule = self.script(footprint, used_data);
        let is_seeded = !self.steered && !matches!(self.plan, Plan::Script(_));
        if is_seeded && self.deviations.len() > MAX_WRITTEN_DEVIATIONS {
            schedule.plan = self.plan.clone();
        }
        schedule
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    /// Runs processes that take this many steps each, with an alts at every fifth step.
    fn play(scheduler: &mut Scheduler, lengths: &[u32]) -> Vec<u32> {
        scheduler.begin_run();
        let (mut left, mut order, mut last) = (lengths.to_vec(), Vec::new(), 1);
        loop {
            let ready: Vec<u32> = (1..=left.len() as u32)
                .filter(|&id| left[id as usize - 1] > 0)
                .collect();
            if ready.is_empty() {
                return order;
            }
            last = scheduler.choose_process(&ready, last, None);
            left[last as usize - 1] -= 1;
            order.push(last);
            if order.len() % 6 == 5 {
                order.push(100 + scheduler.choose_branch(3, None));
            }
        }
    }

    fn exploring(seed: u64) -> Scheduler {
        Scheduler::exploring(seed, Settings::default())
    }

    #[test]
    fn every_run_is_repeated_by_both_forms_of_its_schedule() {
        let mut scheduler = exploring(1);
        for run in 0..300 {
            let lengths = [3, 40 + run, 7, 200];
            let order = play(&mut scheduler, &lengths);
            let short = scheduler.schedule(Footprint::default(), true).to_string();
            assert!(short.len() < 250, "{short}");
            let long = scheduler.script(Footprint::default(), true).to_string();
            for text in [short, long] {
                let mut again = Scheduler::replaying(text.parse().unwrap());
                assert_eq!(play(&mut again, &lengths), order, "{text}");
            }
        }
    }

    #[test]
    fn a_steered_run_is_repeated() {
        let mut scheduler = exploring(2);
        scheduler.begin_run();
        let wanted = |turn: u32| 1 + turn * 7 % 3;
        for turn in 0..200 {
            scheduler.choose_process(&[1, 2, 3], 1, Some(wanted(turn)));
        }
        let mut again = Scheduler::replaying(scheduler.schedule(Footprint::default(), false));
        again.begin_run();
        assert!((0..200).all(|turn| again.choose_process(&[1, 2, 3], 1, None) == wanted(turn)));
    }

    #[test]
    fn all_interleavings_of_a_small_program_are_reached() {
        let mut scheduler = exploring(3);
        let orders: HashSet<_> = (0..1000)
            .map(|_| play(&mut scheduler, &[2, 1, 1]))
            .collect();
        assert_eq!(orders.len(), 12);
    }

    #[test]
    fn priorities_reach_an_order_that_chance_would_not() {
        // The short process must take its one step after exactly 60 of the long one's.
        let mut scheduler = exploring(4);
        let hits = |order: Vec<u32>| order.iter().filter(|&&id| id < 100).nth(60) == Some(&2);
        assert!((0..3000).any(|_| hits(play(&mut scheduler, &[100, 1]))));
    }

    #[test]
    fn no_strategy_starves_a_process_or_a_branch() {
        let mut empty = exploring(5);
        let script = empty.script(Footprint::default(), false);
        for scheduler in [&mut empty, &mut Scheduler::replaying(script)] {
            for _ in 0..30 {
                scheduler.begin_run();
                let (mut seen, mut last) = (HashSet::new(), 1);
                for _ in 0..20_000 {
                    last = scheduler.choose_process(&[1, 2, 3], last, None);
                    seen.insert((last, scheduler.choose_branch(2, None)));
                }
                assert_eq!(seen.len(), 6);
            }
        }
    }
}
