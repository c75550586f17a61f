//! Runs one instruction.

use std::rc::Rc;

use smallvec::SmallVec;

use super::Machine;
use super::calls::Arguments;
use super::notes::{Flags, Why};
use super::state::State;
use crate::evaluate::code::{
    Instruction, Literal, MemberKind, Op, Operand, Pc, Register, Registers, Throw,
};
use crate::evaluate::host::Class;
use crate::evaluate::value::{GroupId, Library, Shape, Traits, Value};

type Operands = SmallVec<[Value; 4]>;

/// The most unknowns that are tried both ways when a closure is made.
const MAX_FLAGS: usize = 3;

/// True if the instruction may walk a seq among its operands, and does not only pass it on.
fn may_walk(op: &Op, values: &[Value]) -> bool {
    match (op, values.first()) {
        (Op::Call, Some(Value::Closure(_))) => false,
        (Op::Call, Some(Value::Function(known))) => {
            known.library == Library::Core || matches!(known.name.as_str(), "alts!" | "alts!!")
        }
        (Op::Collect(literal), _) => *literal != Literal::Vector,
        _ => matches!(op, Op::Call | Op::Case { .. }),
    }
}

/// False if a known number in the value may have another `hashCode` than a constant that it equals.
fn hashes_as_its_equals(value: &Value) -> bool {
    match value {
        Value::Int(number, class) => *class == Class::LONG || *number >= 0,
        _ if value.is_number() => false,
        _ => value.parts().iter().all(hashes_as_its_equals),
    }
}

fn refine(state: &mut State, operand: &Operand, value: Value) {
    if let Some(register) = operand.register() {
        state.top.set(register, value);
    }
}

fn start_turn(state: &mut State, variables: &[Register], values: Operands, head: Pc, loops: bool) {
    variables
        .iter()
        .zip(values)
        .for_each(|(&variable, value)| state.top.set(variable, value));
    state.top.pc = head;
    state.top.undecided.retain(|(own, _)| *own != head);
    let turn = (state.callers.depth(), head);
    if let (true, Err(index)) = (loops, state.choice_free.binary_search(&turn)) {
        state.choice_free.insert(index, turn);
    }
}

impl Machine<'_> {
    fn operand(&mut self, state: &State, operand: &Operand) -> Value {
        match operand {
            Operand::Register(register) => state.top.get(*register).clone(),
            Operand::Constant(value) => value.clone(),
            Operand::Var(var) => self.value_of(var),
        }
    }

    pub(super) fn step(&mut self, mut state: State) {
        let arity = Rc::clone(&state.top.arity);
        let here = &arity.code[state.top.pc as usize];
        if let (Op::Move, [Operand::Var(var)]) = (&here.op, &here.operands[..]) {
            if let Some(place) = self.place_of(var) {
                return self.call_helper(state, "deref", &[place]);
            }
        }
        // Half of all steps only go elsewhere, or copy a register.
        match (&here.op, &here.operands[..]) {
            (Op::Jump(to), _) => return self.go_to(state, *to),
            (Op::Move, [Operand::Register(source)]) => {
                let value = state.top.get(*source).clone();
                return self.give(state, value);
            }
            (Op::Branch { otherwise }, [Operand::Register(tested)]) => {
                match state.top.get(*tested) {
                    Value::Unknown(_) => {}
                    Value::Nil | Value::Bool(false) => return self.go_to(state, *otherwise),
                    _ => {
                        let next = state.top.pc + 1;
                        return self.go_to(state, next);
                    }
                }
            }
            _ => {}
        }
        let mut values = Operands::new();
        for operand in &here.operands {
            values.push(self.operand(&state, operand));
        }
        if let (Op::Call, Some(Operand::Var(var))) = (&here.op, here.operands.first()) {
            if let Some(place) = self.place_of(var) {
                values[0] = place;
                return self.call_helper(state, "call-held", &values);
            }
        }
        if values.iter().any(|value| value.has(Traits::LAZY_SEQ)) && may_walk(&here.op, &values) {
            self.may_throw_in_walk(&state, &values);
        }
        match &here.op {
            Op::Move => self.give(state, values.swap_remove(0)),
            Op::SameAnswer => {
                let may_change = |class: Class| {
                    !class.is_well_known() && self.world.classes.extends(class, Class::NUMBER)
                };
                let has_changed = values.iter().any(|it| it.types().iter().any(may_change));
                let answer = if has_changed {
                    Value::some_boolean()
                } else {
                    values.swap_remove(0)
                };
                self.give(state, answer);
            }
            Op::Branch { otherwise } => {
                let next = state.top.pc + 1;
                let target = |(truthy, known)| (if truthy { next } else { *otherwise }, known);
                self.branch(state, here, values[0].split_by_truth().cases().map(target));
            }
            Op::Case { clauses, otherwise } => self.case(state, here, clauses, *otherwise, &values),
            Op::Enter {
                variables,
                head,
                loops,
                tallies,
            } => {
                if self.is_hasty() {
                    self.widen_tallies(variables, &mut values, tallies);
                }
                for (&variable, value) in variables.iter().zip(&values).filter(|_| *loops) {
                    let longest = self.notes.lengths.entry((arity.id, variable)).or_default();
                    *longest = value
                        .as_collection()
                        .map_or(0, |known| known.count())
                        .max(*longest);
                }
                start_turn(&mut state, variables, values, *head, *loops);
                self.proceed(state);
            }
            Op::Recur {
                variables,
                head,
                control,
            } => self.turn_again(state, variables, values, *head, control),
            Op::Return => self.return_value(state, values.swap_remove(0)),
            Op::Throw(why) => self.throw_value(state, &values[0], *why == Throw::AfterFinally),
            Op::Jump(_) => unreachable!("a jump has been made"),
            Op::Catch { .. } => unreachable!("no path leads to a Catch"),
            Op::Closure(group) => self.close_over(state, here, *group, values.into_vec()),
            Op::Sibling(index) => {
                let Value::Closure(closure) = &values[0] else {
                    unreachable!("a sibling is that of a closure")
                };
                self.give(
                    state,
                    Value::closure(closure.group, *index, closure.captured.clone()),
                );
            }
            Op::Collect(literal) => self.collect(state, *literal, values.into_vec()),
            Op::Interop(member) => match (member.kind, &values[..]) {
                (MemberKind::Constructor(Class::LAZY_SEQ), [thunk]) => {
                    self.call_helper(state, "lazy-seq", std::slice::from_ref(thunk))
                }
                _ => self.call_member(state, member, &values),
            },
            Op::Call => self.invoke(state, &values[0], &values[1..], Arguments::Operands),
        }
    }

    fn go_to(&mut self, mut state: State, pc: Pc) {
        state.top.pc = pc;
        self.proceed(state);
    }

    /// Goes to each position, with what is then known of the tested operand.
    fn branch(
        &mut self,
        state: State,
        here: &Instruction,
        choices: impl IntoIterator<Item = (Pc, Value)>,
    ) {
        self.fork(state, choices, |machine, mut state, (pc, known)| {
            refine(&mut state, &here.operands[0], known);
            machine.go_to(state, pc);
        });
    }

    fn case(
        &mut self,
        mut state: State,
        here: &Instruction,
        clauses: &[(Value, Pc)],
        otherwise: Pc,
        tested: &[Value],
    ) {
        let (mut choices, mut rest) = (Vec::new(), Some(tested[0].clone()));
        let by_integers = clauses.iter().all(|(constant, _)| {
            constant
                .as_int()
                .is_some_and(|it| i32::try_from(it).is_ok())
        });
        for (constant, pc) in clauses {
            let Some(value) = &rest else { break };
            let split = self
                .world
                .classes
                .split_by_equality(value, constant, &self.aliases);
            choices.extend(split.yes.map(|known| (*pc, known)));
            // Unless all its tests are integers, `case` first compares hash codes.
            if by_integers || value == constant || hashes_as_its_equals(value) {
                rest = split.no;
            }
        }
        choices.extend(rest.map(|known| (otherwise, known)));
        if tested[0].has(Traits::RUNS_CODE) {
            self.may_throw(&state, Class::THROWABLE);
            self.note_unknown_code(&state);
        }
        if tested[0].has(Traits::LAZY) {
            self.lose(&mut state, tested, Why::Lazy);
        }
        self.branch(state, here, choices);
    }

    /// A turn with no choice in it stays exact, and so does a variable that decides the loop's end.
    /// Other variables are widened much sooner.
    fn turn_again(
        &mut self,
        mut state: State,
        variables: &[Register],
        mut values: Operands,
        head: Pc,
        control: &Registers,
    ) {
        let is_choice_free = state.choice_free.contains(&(state.callers.depth(), head));
        let is_endless = state.top.undecided.contains(&(head, 0));
        for (&variable, value) in variables.iter().zip(&mut values) {
            let is_control = !is_choice_free
                && control.contains(variable as usize)
                && !state.top.undecided.contains(&(head, variable));
            let limit = match (is_choice_free, is_control) {
                (true, _) => self.limits.choice_free,
                (_, true) => self.limits.control,
                _ => self.limits.data,
            };
            let at_start = self.notes.lengths.get(&(state.top.arity.id, variable));
            let at_start = at_start.copied().unwrap_or(0);
            let most_channels = self.limits.gathered + at_start;
            // As in a `mapv` over an unknown. Each of its first lengths would be a path of its own.
            let is_gathering = is_endless
                && state.top.arity.is_model
                && value.is_plain()
                && (value.shaped(Shape::is_vector)).is_some_and(|it| it.count() > at_start);
            let widened = self.widening(&mut state, |widening, state| {
                if is_gathering {
                    return widening.summarise(value, limit, 0);
                }
                let kept = if is_endless {
                    widening.limit_channels(value, most_channels)
                } else {
                    value.clone()
                };
                widening.widen(state.top.get(variable), &kept, limit)
            });
            if is_control && widened != *value {
                self.notes.flags |= Flags::CUT_SHORT;
            }
            *value = if is_gathering && self.is_hasty() {
                self.forget_only_item(widened)
            } else {
                widened
            };
        }
        start_turn(&mut state, variables, values, head, true);
        self.queue(state);
    }

    fn return_value(&mut self, mut state: State, mut value: Value) {
        if state
            .callers
            .split()
            .is_some_and(|(caller, _)| caller.is_repeated())
        {
            value = self.widening(&mut state, |widening, _| widening.clip(&value, 0));
        }
        let resume = &mut |machine: &mut Self, caller| machine.give(caller, value.clone());
        if let Some(state) = self.leave_frame(state, resume) {
            self.finish(state, value);
        }
    }

    fn collect(&mut self, state: State, literal: Literal, items: Vec<Value>) {
        let (maker, stride) = match literal {
            Literal::Vector => return self.give_built(state, Value::vector(items)),
            Literal::Set => ("hash-set", 1),
            Literal::Map if items.len() <= 16 => ("array-map", 2),
            Literal::Map | Literal::HashMap => ("hash-map", 2),
        };
        let outcome = self.world.call_pure(maker, &items, &self.aliases);
        // A literal with two equal keys throws, unless a go block builds it.
        let made = outcome.values.first().and_then(Value::as_collection);
        if made.is_none_or(|made| made.count() * stride < items.len()) {
            self.may_throw(&state, Class::ILLEGAL_ARGUMENT);
        }
        self.apply_outcome(state, outcome, Why::LostInData);
    }

    /// An unknown that the closure tests is tried both ways now, so that it and its maker agree.
    fn close_over(
        &mut self,
        state: State,
        here: &Instruction,
        group: GroupId,
        captured: Vec<Value>,
    ) {
        let mut flags = self.world.code.group(group).flags.clone();
        flags.retain(|&flag| captured[flag].split_by_truth().answer().is_none());
        flags.truncate(MAX_FLAGS);
        if flags.is_empty() {
            return self.give_built(state, Value::closure(group, 0, captured));
        }
        let mut choices = vec![captured];
        for &flag in &flags {
            let both_ways = |captured: Vec<Value>| {
                captured[flag]
                    .split_by_truth()
                    .cases()
                    .map(move |(_, known)| {
                        let mut captured = captured.clone();
                        captured[flag] = known;
                        captured
                    })
            };
            choices = choices.into_iter().flat_map(both_ways).collect();
        }
        self.fork(state, choices, |machine, mut state, captured| {
            flags
                .iter()
                .for_each(|&flag| refine(&mut state, &here.operands[flag], captured[flag].clone()));
            machine.give_built(state, Value::closure(group, 0, captured));
        });
    }
}
