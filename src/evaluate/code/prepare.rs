//! Works out what the machine needs to know about an arity's instructions: which registers are
//! live, which calls are tail calls, and which variables decide when a loop ends.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Arity;
use super::instruction::{Handlers, Instruction, Op, Operand, Pc, Register, Registers};
use crate::evaluate::host::{Class, Classes};

const COMPARISONS: &[&str] = &["<", ">", "<=", ">=", "==", "zero?", "pos?", "neg?"];

fn assigned(instruction: &Instruction) -> &[Register] {
    match &instruction.op {
        Op::Enter { variables, .. } | Op::Recur { variables, .. } => variables,
        _ => instruction.result.as_slice(),
    }
}

/// A comparison that was already made, on every path, gives the same answer again.
fn reuse_comparisons(code: &mut [Instruction]) {
    let mut first_made = FxHashMap::default();
    // The positions that a jump or a throw from an earlier instruction can reach.
    let mut landings = std::collections::BTreeSet::new();
    for pc in 0..code.len() as Pc {
        let here = &code[pc as usize];
        landings.extend(here.handler);
        let has_var = here
            .operands
            .iter()
            .skip(1)
            .any(|it| matches!(it, Operand::Var(_)));
        let successors = here.successors(pc);
        if here.calls_core(COMPARISONS) && !has_var {
            let bypassed_from = landings.range(pc + 1..).next().copied().unwrap_or(Pc::MAX);
            let first = (pc, bypassed_from, here.result);
            let (earlier, bypassed_from, result) =
                *first_made.entry(here.operands.clone()).or_insert(first);
            if earlier < pc && pc < bypassed_from {
                let here = &mut code[pc as usize];
                here.op = Op::SameAnswer;
                here.operands[0] = Operand::Register(result.expect("a call gives a value"));
            }
        }
        landings.extend(successors);
    }
}

/// Nested branches end in chains of moves and jumps. One that ends in a return returns at once.
fn return_early(code: &mut [Instruction]) {
    for pc in (0..code.len()).rev() {
        let (next, result) = match code[pc].op {
            Op::Jump(to) => (to as usize, None),
            Op::Move if !matches!(code[pc].operands[0], Operand::Var(_)) => {
                (pc + 1, code[pc].result)
            }
            _ => continue,
        };
        let Some(next) = code.get(next).filter(|it| matches!(it.op, Op::Return)) else {
            continue;
        };
        if result.is_none() || result != next.operands[0].register() {
            code[pc].operands = next.operands.clone();
        }
        (code[pc].op, code[pc].result) = (Op::Return, None);
    }
}

fn find_live_registers(code: &mut [Instruction], size: usize) {
    let successors: Vec<_> = (0..)
        .zip(&*code)
        .map(|(pc, here)| here.successors(pc))
        .collect();
    // Only a `Recur` leads backwards, so code without one needs a single pass.
    let loops = code.iter().any(|here| matches!(here.op, Op::Recur { .. }));
    let mut live = Registers::with_capacity(size);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for pc in (0..code.len()).rev() {
            live.clear();
            for next in successors[pc]
                .iter()
                .filter_map(|&next| code.get(next as usize))
            {
                live.union_with(&next.live);
            }
            assigned(&code[pc])
                .iter()
                .for_each(|&register| live.remove(register as usize));
            if let Some(handler) = code[pc].handler {
                live.union_with(&code[handler as usize].live);
            }
            let here = &mut code[pc];
            here.waiting.clone_from(&live);
            live.extend(here.read_registers().map(|register| register as usize));
            if live != here.live {
                changed = loops;
                here.live.clone_from(&live);
            }
        }
    }
}

/// True if the code from `pc` on does nothing but return `register`.
fn is_returned(code: &[Instruction], mut pc: usize, mut register: Option<Register>) -> bool {
    while let Some(here) = code.get(pc) {
        let passes_it = here.operands.first().and_then(Operand::register) == register;
        match here.op {
            Op::Move if passes_it => (pc, register) = (pc + 1, here.result),
            Op::Jump(to) => pc = to as usize,
            Op::Return => return passes_it,
            _ => break,
        }
    }
    false
}

/// For each register, those that its value is made from.
struct Inputs(Vec<SmallVec<[Register; 4]>>);

impl Inputs {
    fn of(code: &[Instruction], size: usize) -> Self {
        let mut inputs = vec![SmallVec::new(); size];
        for here in code {
            if let Op::Enter { variables, .. } | Op::Recur { variables, .. } = &here.op {
                for (&variable, operand) in variables.iter().zip(&here.operands) {
                    inputs[variable as usize].extend(operand.register());
                }
            }
            // What a channel operation gives does not depend on its arguments, and widening keeps
            // what these tests ask.
            let is_independent =
                here.async_callee().is_some() || here.calls_core(&["nil?", "some?", "reduced?"]);
            if let Some(result) = here.result.filter(|_| !is_independent) {
                inputs[result as usize].extend(here.read_registers());
            }
        }
        Self(inputs)
    }

    /// These registers, and all that they are made from.
    fn feeding(&self, registers: impl Iterator<Item = Register>) -> Registers {
        let mut found = Registers::with_capacity(self.0.len());
        let mut todo: Vec<_> = registers.collect();
        while let Some(register) = todo.pop() {
            if !found.put(register as usize) {
                todo.extend(&self.0[register as usize]);
            }
        }
        found
    }
}

fn find_loop_controls(code: &mut [Instruction], size: usize) {
    let mut exit_tests = FxHashMap::<Pc, Vec<Register>>::default();
    let mut looping = Vec::new();
    for here in &*code {
        match (&here.op, here.exit) {
            (Op::Branch { .. } | Op::Case { .. }, Some(head)) => {
                exit_tests
                    .entry(head)
                    .or_default()
                    .extend(here.read_registers());
            }
            (Op::Recur { head, .. }, _) => looping.push(*head),
            _ => {}
        }
    }
    for here in &mut *code {
        // A `loop` form need not recur.
        here.exit = here.exit.filter(|head| looping.contains(head));
    }
    if looping.is_empty() {
        return;
    }
    let inputs = Inputs::of(code, size);
    for here in code {
        if here.exit.is_some() {
            here.tested = inputs.feeding(here.read_registers());
        }
        match &mut here.op {
            Op::Enter { head, loops, .. } => *loops = looping.contains(head),
            Op::Recur { head, control, .. } => {
                *control = inputs.feeding(exit_tests.get(head).into_iter().flatten().copied());
            }
            _ => {}
        }
    }
}

/// Fills in the `tallies` of each loop that uses a channel, and whose end no variable decides.
fn find_tallies(code: &mut [Instruction]) {
    let mut loops = FxHashMap::<Pc, (Pc, Vec<Register>)>::default();
    for (pc, here) in (0..).zip(&*code) {
        if let Op::Recur {
            variables,
            head,
            control,
        } = &here.op
        {
            if !variables.iter().any(|&it| control.contains(it as usize)) {
                let (last, changing) = loops.entry(*head).or_default();
                let pairs = variables.iter().zip(&here.operands);
                let changes =
                    |(own, new): &(&_, &Operand)| new.register().is_some_and(|it| it != **own);
                changing.extend(pairs.filter(changes).map(|(own, _)| own));
                *last = pc;
            }
        }
    }
    for (head, (last, changing)) in loops {
        let (before, turn) = code[..last as usize].split_at_mut(head as usize);
        if let Some(Op::Enter { tallies, .. }) = before.last_mut().map(|it| &mut it.op) {
            if turn.iter().any(|here| here.async_callee().is_some()) {
                *tallies = changing;
            }
        }
    }
}

/// A `Catch` comes after the code that it protects, and has the handler of its own `try` form.
fn find_handlers(code: &mut [Instruction], classes: &Classes) {
    let mut inside = FxHashMap::default();
    for (pc, here) in code.iter_mut().enumerate().rev() {
        here.handlers = here
            .handler
            .map_or(Handlers::empty(), |at| inside[&(at as usize)]);
        if let Op::Catch {
            clauses, locked, ..
        } = &here.op
        {
            let mut own = Handlers::ANY;
            let caught = || clauses.iter().map(|(class, _)| *class);
            own.set(Handlers::CATCH, !clauses.is_empty());
            own.set(Handlers::LOCK, *locked);
            own.set(
                Handlers::EXPECTS_INTERRUPT,
                caught().any(|it| it == Class::INTERRUPTED),
            );
            own.set(
                Handlers::CATCHES_INTERRUPT,
                caught().any(|it| classes.extends(Class::INTERRUPTED, it)),
            );
            inside.insert(pc, own | here.handlers);
        }
    }
}

fn describe_calls(code: &mut [Instruction], size: usize) {
    let mut reads = vec![0; size];
    for here in &*code {
        // A closure may read what it captures many times.
        let times = if matches!(here.op, Op::Closure(_)) {
            2
        } else {
            1
        };
        here.read_registers()
            .for_each(|register| reads[register as usize] += times);
    }
    for pc in 0..code.len() {
        if let (Op::Call | Op::Interop(_), Some(result)) = (&code[pc].op, code[pc].result) {
            let is_read = code
                .get(pc + 1)
                .is_some_and(|next| next.live.contains(result as usize));
            let is_tail = code[pc].handler.is_none() && is_returned(code, pc + 1, Some(result));
            let call = &mut code[pc];
            call.is_shared = call.exit.is_some() || reads[result as usize] > 1;
            (call.is_discarded, call.is_tail) = (!is_read, is_tail);
        }
    }
}

/// Completes the instructions, which use `size` registers. Gives those in which branches meet.
pub fn prepare(code: &mut [Instruction], size: usize, classes: &Classes) -> Registers {
    reuse_comparisons(code);
    find_live_registers(code, size);
    find_loop_controls(code, size);
    find_tallies(code);
    find_handlers(code, classes);
    describe_calls(code, size);
    let moves = code.iter().filter(|here| matches!(here.op, Op::Move));
    let merged = moves
        .filter_map(|here| Some(here.result? as usize))
        .collect();
    return_early(code);
    merged
}

/// The positions in `captures` of the values that these functions branch on.
pub fn flags(functions: &[Vec<Rc<Arity>>], captures: &[Register]) -> Vec<usize> {
    let code = functions.iter().flatten().flat_map(|arity| &arity.code);
    let tests =
        code.filter(|here| matches!(here.op, Op::Branch { .. }) || here.calls_core(&["not"]));
    let tested: Vec<_> = tests
        .filter_map(|here| here.operands.last()?.register())
        .collect();
    (0..captures.len())
        .filter(|&at| tested.contains(&captures[at]))
        .collect()
}
