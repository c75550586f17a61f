//! Proposes simpler schedules, by delta debugging on a script's deviations.
//!
//! The host plays each proposal. If it still fails, the host starts again from the schedule that
//! was recorded for that run.

use super::Schedule;
use super::strategy::Plan;

impl Schedule {
    /// How many of its decisions are not the default, if it is a script.
    pub fn deviations(&self) -> Option<usize> {
        match &self.plan {
            Plan::Script(script) => Some(script.len()),
            _ => None,
        }
    }

    /// The script without a stretch of its deviations, or `None` once all attempts are made.
    ///
    /// The first attempt leaves out all of them, the next two a half each, and so on down to single
    /// ones. Later stretches go first, since leaving one out changes every decision after it.
    pub fn simpler(&self, attempt: usize) -> Option<Self> {
        let Plan::Script(script) = &self.plan else {
            return None;
        };
        let total = script.len();
        let halve = |&size: &usize| (size > 1).then(|| size.div_ceil(2));
        let sizes = std::iter::successors((total > 0).then_some(total), halve);
        let mut stretches = sizes.flat_map(|size| {
            let ends = (1..=total).rev().step_by(size);
            ends.map(move |end| end.saturating_sub(size)..end)
        });
        let mut kept = script.clone();
        kept.drain(stretches.nth(attempt)?);
        Some(Self {
            plan: Plan::Script(kept),
            ..*self
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_go_first_and_each_alone_in_the_end() {
        let head = "v1.s.0.1.1.1.0";
        let schedule: Schedule = format!("{head}.0.1.0.2.0.3").parse().unwrap();
        let proposals: Vec<_> = (0..)
            .map_while(|attempt| schedule.simpler(attempt))
            .map(|it| it.to_string().replace(head, ""))
            .collect();
        let singles = [".0.1.0.2", ".0.1.1.3", ".1.2.0.3"];
        assert_eq!(proposals[..3], ["", ".0.1", ".1.2.0.3"]);
        assert_eq!(proposals[3..], singles);
        assert_eq!(head.parse::<Schedule>().unwrap().simpler(0), None);
    }
}
