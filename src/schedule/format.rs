//! A schedule as text, such as `v1.s.0.255s.c.1x9fk2a.0.3.2`.
//!
//! After the version come a letter for the plan, and then numbers in base 36: the settings, the
//! footprint, the seed of the program's random numbers, and the plan's own. A script has two for
//! each deviation: the decisions since the one before, and the choice.
//!
//! Users store these. A change that makes the same text give another run needs a new version.

use std::fmt;
use std::str::FromStr;

use super::strategy::{Deviation, MAX_CALM, MAX_CHANGES, Plan};
use crate::{Error, Result};

const VERSION: &str = "v1";
const RADIX: u32 = 36;

/// The options that decide which runs are possible.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub early_timeouts: bool,
    /// The host makes sets and maps of channels keep their order from run to run.
    pub stable_hashes: bool,
    pub max_steps: u32,
}

/// What the host saw of a run, so that it can tell when the code has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub steps: u32,
    /// A hash of what happened in those steps.
    pub hash: u32,
}

/// One run of a program, in a form that can be stored and played again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub settings: Settings,
    pub footprint: Footprint,
    pub(super) data_seed: u32,
    pub(super) plan: Plan,
}

fn write_number(f: &mut fmt::Formatter<'_>, number: u32) -> fmt::Result {
    if number >= RADIX {
        write_number(f, number / RADIX)?;
    }
    let digit = char::from_digit(number % RADIX, RADIX).ok_or(fmt::Error)?;
    write!(f, "{digit}")
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (letter, own) = match self.plan {
            Plan::Script(ref script) => ('s', script_numbers(script)),
            Plan::Walk { seed, calm } => ('w', vec![seed, calm]),
            Plan::Priorities {
                seed,
                changes,
                length,
            } => ('p', vec![seed, changes, length]),
        };
        let common = [
            u32::from(self.settings.early_timeouts) + 2 * u32::from(self.settings.stable_hashes),
            self.settings.max_steps,
            self.footprint.steps,
            self.footprint.hash,
            self.data_seed,
        ];
        write!(f, "{VERSION}.{letter}")?;
        common.into_iter().chain(own).try_for_each(|number| {
            f.write_str(".")?;
            write_number(f, number)
        })
    }
}

fn script_numbers(script: &[Deviation]) -> Vec<u32> {
    let mut next = 0;
    let mut numbers = Vec::new();
    for &Deviation { decision, choice } in script {
        numbers.extend([decision - next, choice]);
        next = decision.saturating_add(1);
    }
    numbers
}

fn read_script(numbers: &[u32]) -> Option<Vec<Deviation>> {
    let mut next = 0_u32;
    let read = |pair: &[u32]| {
        let decision = next.checked_add(pair[0])?;
        next = decision.checked_add(1)?;
        let choice = *pair.get(1)?;
        Some(Deviation { decision, choice })
    };
    numbers.chunks(2).map(read).collect()
}

fn read_plan(letter: &str, numbers: &[u32]) -> Option<Plan> {
    match (letter, numbers) {
        ("s", _) => read_script(numbers).map(Plan::Script),
        ("w", &[seed, calm @ ..=MAX_CALM]) => Some(Plan::Walk { seed, calm }),
        ("p", &[seed, changes @ ..=MAX_CHANGES, length]) => Some(Plan::Priorities {
            seed,
            changes,
            length,
        }),
        _ => None,
    }
}

fn read(text: &str) -> Option<Schedule> {
    let mut parts = text.split('.');
    let letter = parts.next()?;
    let numbers = parts.map(|part| u32::from_str_radix(part, RADIX).ok());
    let numbers: Vec<u32> = numbers.collect::<Option<_>>()?;
    let (&[flags @ ..4, max_steps, steps, hash, data_seed], own) = numbers.split_first_chunk()?
    else {
        return None;
    };
    // The host counts steps in a signed integer.
    i32::try_from(max_steps.max(steps)).ok()?;
    Some(Schedule {
        settings: Settings {
            early_timeouts: flags & 1 != 0,
            stable_hashes: flags & 2 != 0,
            max_steps,
        },
        footprint: Footprint { steps, hash },
        data_seed,
        plan: read_plan(letter, own)?,
    })
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (version, rest) = text.trim().split_once('.').unwrap_or_default();
        let is_version = |it: &str| {
            it.strip_prefix('v')
                .is_some_and(|n| n.parse::<u8>().is_ok())
        };
        if version == VERSION {
            read(rest).ok_or_else(|| {
                Error::invalid("This schedule is damaged. Copy the whole of it from the report.")
            })
        } else if is_version(version) {
            Err(Error::invalid(format!(
                "This schedule has the format {version}, and this Entente reads {VERSION}. \
                 Explore again to get a new one."
            )))
        } else {
            Err(Error::invalid(format!(
                "This is not a schedule. One starts with \"{VERSION}.\", and is the :schedule of \
                 a finding."
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::Scheduler;

    fn error(text: &str) -> String {
        text.parse::<Schedule>().unwrap_err().to_string()
    }

    #[test]
    fn bad_text_is_refused_with_its_cause() {
        assert!(error("").contains("not a schedule"));
        assert!(error("hello.world").contains("not a schedule"));
        assert!(error("v2.s.0.1.1.1.0").contains("format v2"));
        for damaged in [
            "v1.",
            "v1.s.0.1.1.1",
            "v1.s.0.1.1.1.0.3",
            "v1.s.4.1.1.1.0",
            "v1.s.0.1z141z3.1.1.0",
            "v1.s.0.1.1.1.0.1z141z3.1.1.1",
            "v1.w.0.1.1.1.0.7.z",
            "v1.p.0.1.1.1.0.7.zzzzz.1",
            "v1.s.0.1.é.1.0",
        ] {
            assert!(error(damaged).contains("damaged"), "{damaged}");
        }
    }

    /// If this fails, stored schedules have changed their meaning.
    #[test]
    fn version_one_keeps_its_meaning() {
        let choices = |text: &str| -> String {
            let schedule: Schedule = text.parse().unwrap();
            assert_eq!(schedule.to_string(), text);
            let mut scheduler = Scheduler::replaying(schedule);
            scheduler.begin_run();
            let mut last = 1;
            let choose = |_| {
                last = scheduler.choose_process(&[1, 2, 3], last, None);
                last.to_string()
            };
            (0..12).map(choose).collect()
        };
        assert_eq!(choices("v1.s.0.255s.c.1x.0.3.2.1.3"), "111223333333");
        assert_eq!(choices("v1.w.0.255s.c.1x.0.abc.1"), "111132332222");
        assert_eq!(choices("v1.p.0.255s.c.1x.0.abc.2.c"), "222222221113");
    }
}
