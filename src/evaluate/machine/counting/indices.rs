//! Counts a loop in which a number steps by one towards a goal.

use super::{of_length, sum_with_constant};
use crate::check::format::program::ChannelId;
use crate::evaluate::code::Register;
use crate::evaluate::machine::{Limits, Machine, State};
use crate::evaluate::value::{Index, Measure, Traits, Unknown, Value};

/// The cursor of an index while it is being made.
const NO_CURSOR: ChannelId = ChannelId::MAX;

/// For `index name goal`: the index's step, what to add to the goal, and what the test gives while
/// there are steps left. `None` for the step means that either will do.
fn comparison(name: &str, is_index_first: bool) -> Option<(Option<i64>, i64, bool)> {
    let up = if is_index_first { 1 } else { -1 };
    Some(match name {
        "<" => (Some(up), 0, true),
        ">" => (Some(-up), 0, true),
        "<=" => (Some(up), up, true),
        ">=" => (Some(-up), -up, true),
        "not=" => (None, 0, true),
        "=" | "==" => (None, 0, false),
        _ => return None,
    })
}

impl Machine<'_> {
    /// Steps or tests an index, or makes one of a loop's variable.
    pub(super) fn call_on_index(
        &mut self,
        mut state: State,
        name: &str,
        arguments: &[Value],
        are_operands: bool,
    ) -> Option<State> {
        if let Some((own, more)) = sum_with_constant(name, arguments) {
            let Some(Measure::Index(index)) = own.measure() else {
                return Some(state);
            };
            let is_step = more == index.step && index.is_tested;
            if more != 0 && !is_step {
                return Some(state);
            }
            let is_tested = index.is_tested && !is_step;
            if is_step {
                self.pay_for_search(&state, Traits::COUNTER);
                state.retire(index.cursor);
            }
            self.give(
                state,
                own.measured(Some(Measure::Index(Index { is_tested, ..index }))),
            );
            return None;
        }
        let zero = Value::long(0);
        let (name, sides) = match (name, arguments) {
            ("pos?", [own]) => (">", [own, &zero]),
            ("zero?", [own]) => ("==", [own, &zero]),
            (_, [a, b]) => (name, [a, b]),
            _ => return Some(state),
        };
        for side in [0, 1] {
            let register = state
                .looping_argument(side)
                .filter(|_| are_operands && side < arguments.len());
            if let Some((helper, arguments)) =
                self.test_index(&mut state, name, sides, side, register)
            {
                state.top.is_counting = true;
                self.call_helper(state, helper, &arguments);
                return None;
            }
        }
        Some(state)
    }

    /// The helper that does a comparison in which this side is an index, or can become one.
    fn test_index(
        &mut self,
        state: &mut State,
        name: &str,
        sides: [&Value; 2],
        side: usize,
        register: Option<Register>,
    ) -> Option<(&'static str, Vec<Value>)> {
        let (own, limit) = (sides[side], self.count_in(sides[1 - side])?);
        let (step, beyond, answer) = comparison(name, side == 0)?;
        // `(>= i n)` is `(not (< i n))`, so a test may serve a loop that steps the other way.
        let opposite = step.map(|step| (Some(-step), if beyond == 0 { -step } else { 0 }, !answer));
        let mut readings = [(step, beyond, answer)].into_iter().chain(opposite);
        if let Some(Measure::Index(index)) = own.measure() {
            let fits = |&(step, beyond, _): &_| {
                Some(index.goal) == self.offset(limit, beyond)
                    && match step {
                        Some(step) => step == index.step,
                        None => true,
                    }
            };
            let (.., answer) = readings.find(fits)?;
            let helper = if index.is_tested {
                "last-of"
            } else {
                "test-index"
            };
            return Some((helper, vec![own.clone(), Value::Bool(answer)]));
        }
        let (register, start) = register.zip(self.count_in(own))?;
        // A loop that hands a channel on builds a chain, whose links must be told apart.
        let is_chain = state
            .loop_variables()
            .any(|it| state.top.get(it).has(Traits::CHANNEL));
        let most = if is_chain {
            Limits::MOST_UNROLLED
        } else {
            self.limits.unrolled
        };
        let (index, turns, answer) = readings.find_map(|(step, beyond, answer)| {
            let goal = self.offset(limit, beyond)?;
            let rises = match (start.name, goal.name) {
                (None, None) => goal.plus > start.plus,
                (None, Some(_)) => true,
                (Some(_), None) => false,
                _ => return None,
            };
            let (high, low) = if rises { (goal, start) } else { (start, goal) };
            let turns = self.offset(high, -low.plus)?;
            // A test for equality ends a loop only if the index does not start past its goal.
            let fits = match step {
                Some(step) => rises == (step > 0),
                None => turns.plus >= 0 && !self.may_be_negative(turns),
            };
            let index = Index {
                cursor: NO_CURSOR,
                goal,
                step: if rises { 1 } else { -1 },
                is_tested: false,
            };
            (fits && (turns.name.is_some() || turns.plus > most)).then_some((index, turns, answer))
        })?;
        let own = Unknown::of(own.types()).with(Some(Measure::Index(index)));
        state.top.set(register, own.clone());
        let items = of_length(&Value::something(), Some(turns));
        Some(("test-new-index", vec![own, items, Value::Bool(answer)]))
    }
}
