//! Finds the copies of `finally` blocks that run when nothing is thrown.
//!
//! A copy has the same instructions as the block in the handler, comes before that handler, and
//! leaves the `try` when it ends. The last condition tells it from a statement in the body of the
//! `try` that happens to be the same.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::Compiler;
use super::decode::{
    ALOAD, ASTORE, ATHROW, GOTO, ILOAD, INVOKEVIRTUAL, IRETURN, Instruction, Method, RETURN,
};

/// A handler that may be a `finally` block.
struct Block<'a> {
    method: &'a Method,
    /// The handler's first instruction, which stores the exception.
    entry: usize,
    /// The local variable that holds the exception. The block's own variables come after it.
    exception: u16,
    body: Range<usize>,
    /// The instruction after the rethrow. There is none if the block itself throws or returns.
    end: Option<usize>,
}

/// The instructions of all copies.
pub fn copies(method: &Method, compiler: Compiler) -> FixedBitSet {
    let mut copies = FixedBitSet::with_capacity(method.instructions.len());
    // Outer blocks come later and are found first, since an inner copy may lead straight into one.
    let entries = method.handlers.ones().rev();
    for block in entries.filter_map(|entry| Block::at(method, entry)) {
        for start in 0..(block.entry + 1).saturating_sub(block.body.len()) {
            let copy = start..start + block.body.len();
            if block.is_repeated_at(start) && block.leaves_try(&copy, compiler, &copies) {
                copies.insert_range(copy);
            }
        }
    }
    copies
}

/// Whether the instruction is in a handler that ends as a `finally` does, by a bare rethrow.
pub fn is_in_handler(method: &Method, index: usize) -> bool {
    let entries = method.handlers.ones();
    entries
        .filter_map(|entry| Block::at(method, entry))
        .any(|block| block.end.is_some() && block.body.contains(&index))
}

impl<'a> Block<'a> {
    fn at(method: &'a Method, entry: usize) -> Option<Self> {
        let (code, start) = (&method.instructions, entry + 1);
        let exception = code[entry].local.filter(|_| code[entry].opcode == ASTORE)?;
        let uses = (start..code.len()).filter(|&index| code[index].local == Some(exception));
        let rethrows = |&index: &usize| code.get(index + 1).is_some_and(|it| it.opcode == ATHROW);
        let rethrow = uses
            .take_while(|&index| code[index].opcode == ALOAD)
            .find(rethrows);
        let body = match rethrow {
            Some(rethrow) => start..rethrow - suppression(&code[start..rethrow], exception),
            None => {
                let reached = method.reachable_from(entry);
                start
                    ..reached
                        .maximum()
                        .filter(|_| reached.minimum() == Some(entry))?
                        + 1
            }
        };
        (!body.is_empty()).then_some(Self {
            method,
            entry,
            exception,
            body,
            end: rethrow.map(|index| index + 2),
        })
    }

    fn is_repeated_at(&self, start: usize) -> bool {
        let code = &self.method.instructions;
        let same_target = |(&ours, &theirs): (&usize, &usize)| {
            if self.body.contains(&ours) {
                theirs == start + (ours - self.body.start)
            } else {
                !(start..start + self.body.len()).contains(&theirs)
            }
        };
        let mut pairs = code[self.body.clone()].iter().zip(&code[start..]);
        pairs.all(|(ours, theirs)| {
            (ours.opcode, ours.operand) == (theirs.opcode, theirs.operand)
                // javac numbers the block's own variables differently in each copy.
                && (ours.local == theirs.local || ours.local > Some(self.exception))
                && ours.targets.len() == theirs.targets.len()
                && ours.targets.iter().zip(&theirs.targets).all(same_target)
        })
    }

    fn leaves_try(&self, copy: &Range<usize>, compiler: Compiler, outer: &FixedBitSet) -> bool {
        let Method {
            instructions: code,
            handlers,
        } = self.method;
        let Some(end) = self.end else {
            return handlers.contains(copy.end);
        };
        if compiler == Compiler::Clojure {
            let next = &code[copy.end];
            return next.opcode == GOTO
                && next.targets[0] == end
                && handlers.contains(copy.end + 1);
        }
        let is_outside = |index: usize| !(copy.start..=self.entry).contains(&index);
        let is_exit = |index: usize| {
            // A result is put aside during the block, and loaded again just before leaving.
            let loads = |it: &&Instruction| (ILOAD..=ALOAD).contains(&it.opcode);
            let next = code.get(index + usize::from(code.get(index).filter(loads).is_some()));
            let leaves = |next: &Instruction| match next.opcode {
                GOTO => is_outside(next.targets[0]),
                opcode => (IRETURN..=RETURN).contains(&opcode),
            };
            is_outside(index) || outer.contains(index) || next.is_some_and(leaves)
        };
        let jumps = code[copy.clone()].iter().flat_map(|it| &it.targets);
        let mut exits = jumps.copied().filter(|target| !copy.contains(target));
        exits.all(is_exit) && (!code[copy.end - 1].falls_through() || is_exit(copy.end))
    }
}

/// The length of the `catch (Throwable x) { exception.addSuppressed(x); }` at the end of a block.
/// Java's try-with-resources has it only in the handler, so the copies lack it.
fn suppression(body: &[Instruction], exception: u16) -> usize {
    const SHAPE: [u8; 5] = [GOTO, ASTORE, ALOAD, ALOAD, INVOKEVIRTUAL];
    let fits = body.last_chunk::<5>().is_some_and(|last| {
        last.iter().map(|it| it.opcode).eq(SHAPE) && last[2].local == Some(exception)
    });
    if fits { SHAPE.len() } else { 0 }
}
