//! What an attempt may use. All work is counted, and nothing reads a clock.

/// The `:budget` of a body that gives none.
pub const DEFAULT_STATES: usize = 200_000;

/// The checker's work that takes as long as one of the evaluator's steps.
const WORK_PER_STEP: usize = 240;

#[derive(Clone, Copy)]
pub struct Budget {
    /// The global states of one search.
    pub states: usize,
    /// The work of all searches together, in the checker's units.
    pub work: usize,
    /// The evaluator's steps.
    pub steps: usize,
    pub local_states: usize,
}

impl Budget {
    /// What goes with a `:budget` of so many states. The default takes about half a second to use
    /// up.
    pub fn of(states: usize) -> Self {
        // The checker refuses a budget that is anywhere near the upper bound.
        let scale = states.clamp(DEFAULT_STATES / 10, usize::MAX / 1000);
        let work = 600 * scale;
        Self {
            states,
            work,
            steps: work / WORK_PER_STEP,
            local_states: scale / 20,
        }
    }

    pub fn quarter(self) -> Self {
        Self {
            states: self.states.div_ceil(4),
            work: self.work / 4,
            steps: self.steps / 4,
            local_states: self.local_states / 4,
        }
    }

    /// Takes off what an attempt has used. Work and steps both take time, so each uses up the
    /// other too.
    pub fn spend(&mut self, work: usize, steps: usize) {
        self.work = self.work.saturating_sub(work + steps * WORK_PER_STEP);
        self.steps = self.steps.saturating_sub(steps + work / WORK_PER_STEP);
    }

    /// This budget, but with no more work or steps than `left` has.
    pub fn within(self, left: Self) -> Self {
        Self {
            work: self.work.min(left.work),
            steps: self.steps.min(left.steps),
            ..self
        }
    }
}
