//! Decodes a method's bytes into instructions, in a form that does not depend on where they stand.
//!
//! Jumps name an instruction by its index, and the short, plain and `wide` forms of an instruction
//! become one. The opcodes are those of chapter 6 of the Java Virtual Machine Specification.

use fixedbitset::FixedBitSet;
use smallvec::{SmallVec, smallvec};

pub const NOP: u8 = 0;
pub const ILOAD: u8 = 21;
pub const ALOAD: u8 = 25;
const ILOAD_0: u8 = 26;
const ALOAD_3: u8 = 45;
const ISTORE: u8 = 54;
pub const ASTORE: u8 = 58;
const ISTORE_0: u8 = 59;
const ASTORE_3: u8 = 78;
const IINC: u8 = 132;
const IFEQ: u8 = 153;
pub const GOTO: u8 = 167;
const JSR: u8 = 168;
const RET: u8 = 169;
const TABLESWITCH: u8 = 170;
const LOOKUPSWITCH: u8 = 171;
pub const IRETURN: u8 = 172;
pub const RETURN: u8 = 177;
pub const INVOKEVIRTUAL: u8 = 182;
const INVOKEDYNAMIC: u8 = 186;
pub const ATHROW: u8 = 191;
const WIDE: u8 = 196;
const IFNULL: u8 = 198;
const IFNONNULL: u8 = 199;
const GOTO_W: u8 = 200;
const JSR_W: u8 = 201;

pub struct Instruction {
    pub offset: usize,
    pub opcode: u8,
    /// The local variable that it reads or writes.
    pub local: Option<u16>,
    /// Its other operands as one number, such as an index into the constant pool.
    pub operand: u32,
    /// Where it may jump to.
    pub targets: SmallVec<[usize; 2]>,
}

impl Instruction {
    /// Whether the next instruction may run after this one.
    pub fn falls_through(&self) -> bool {
        !matches!(self.opcode, GOTO | RET..=RETURN | ATHROW)
    }
}

pub struct Method {
    /// There is at least one.
    pub instructions: Vec<Instruction>,
    /// The instructions that no other leads to, which only an exception can reach.
    pub handlers: FixedBitSet,
}

impl Method {
    pub fn decode(code: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(code);
        let mut instructions = Vec::with_capacity(code.len() / 2);
        while reader.at < code.len() || instructions.is_empty() {
            instructions.push(reader.instruction()?);
        }
        drop_dead_code(&mut instructions, code.len());
        let offsets: Vec<_> = instructions.iter().map(|it| it.offset).collect();
        let mut handlers = FixedBitSet::with_capacity(offsets.len());
        handlers.insert_range(1..);
        for (index, instruction) in instructions.iter_mut().enumerate() {
            for target in &mut instruction.targets {
                *target = offsets.binary_search(target).ok()?;
                handlers.remove(*target);
            }
            if instruction.falls_through() && index + 1 < offsets.len() {
                handlers.remove(index + 1);
            }
        }
        Some(Self {
            instructions,
            handlers,
        })
    }

    pub fn index_of(&self, offset: usize) -> Option<usize> {
        let found = self
            .instructions
            .binary_search_by_key(&offset, |it| it.offset);
        found.ok()
    }

    /// The instructions that can run after `start` if nothing is thrown.
    pub fn reachable_from(&self, start: usize) -> FixedBitSet {
        let mut reached = FixedBitSet::with_capacity(self.instructions.len());
        let mut todo = vec![start];
        while let Some(index) = todo.pop() {
            if index < reached.len() && !reached.put(index) {
                let instruction = &self.instructions[index];
                todo.extend(&instruction.targets);
                todo.extend(instruction.falls_through().then_some(index + 1));
            }
        }
        reached
    }
}

/// Clojure's assembler overwrites unreachable code with `nop … athrow`. That would pass for a
/// handler, and its length differs between the copies of one block.
fn drop_dead_code(instructions: &mut Vec<Instruction>, length: usize) {
    let mut targets = FixedBitSet::with_capacity(length);
    targets.extend(
        instructions
            .iter()
            .flat_map(|it| it.targets.iter().copied()),
    );
    let mut entered = true;
    instructions.retain(|it| {
        let live = entered || targets.contains(it.offset) || !matches!(it.opcode, NOP | ATHROW);
        entered = live && it.falls_through();
        live
    });
}

pub struct Reader<'a> {
    code: &'a [u8],
    pub at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self { code, at: 0 }
    }

    pub fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        let taken = self.code.get(self.at..)?.get(..bytes)?;
        self.at += bytes;
        Some(taken)
    }

    pub fn unsigned(&mut self, bytes: usize) -> Option<u32> {
        let bytes = self.take(bytes)?;
        Some(
            bytes
                .iter()
                .fold(0, |sum, &byte| sum << 8 | u32::from(byte)),
        )
    }

    fn signed(&mut self, bytes: usize) -> Option<i32> {
        let unused = 32 - 8 * bytes;
        Some((self.unsigned(bytes)? << unused) as i32 >> unused)
    }

    fn target(&mut self, from: usize, bytes: usize) -> Option<usize> {
        let target = from.checked_add_signed(self.signed(bytes)? as isize)?;
        (target < self.code.len()).then_some(target)
    }

    /// The next instruction, with offsets as its targets.
    fn instruction(&mut self) -> Option<Instruction> {
        let offset = self.at;
        let (mut opcode, mut width) = (self.unsigned(1)? as u8, 1);
        if opcode == WIDE {
            (opcode, width) = (self.unsigned(1)? as u8, 2);
        }
        let (mut local, mut operand, mut targets) = (None, 0, SmallVec::new());
        match opcode {
            ILOAD..=ALOAD | ISTORE..=ASTORE | RET => local = Some(self.unsigned(width)? as u16),
            ILOAD_0..=ALOAD_3 => (opcode, local) = long_form(ILOAD, opcode - ILOAD_0),
            ISTORE_0..=ASTORE_3 => (opcode, local) = long_form(ISTORE, opcode - ISTORE_0),
            IINC => {
                local = Some(self.unsigned(width)? as u16);
                operand = self.signed(width)? as u32;
            }
            IFEQ..=GOTO | IFNULL | IFNONNULL => targets.push(self.target(offset, 2)?),
            GOTO_W => (opcode, targets) = (GOTO, smallvec![self.target(offset, 4)?]),
            TABLESWITCH | LOOKUPSWITCH => targets = self.switch(opcode, offset)?,
            // Each copy of a call site may have an entry of its own in the constant pool.
            INVOKEDYNAMIC => _ = self.unsigned(4)?,
            _ => operand = self.unsigned(operand_bytes(opcode)?)?,
        }
        Some(Instruction {
            offset,
            opcode,
            local,
            operand,
            targets,
        })
    }

    fn switch(&mut self, opcode: u8, offset: usize) -> Option<SmallVec<[usize; 2]>> {
        self.at = self.at.next_multiple_of(4);
        let mut targets: SmallVec<_> = smallvec![self.target(offset, 4)?];
        let (cases, key_bytes) = if opcode == TABLESWITCH {
            let (low, high) = (self.signed(4)?, self.signed(4)?);
            (i64::from(high) - i64::from(low) + 1, 0)
        } else {
            (i64::from(self.signed(4)?), 4)
        };
        for _ in 0..cases {
            self.at += key_bytes;
            targets.push(self.target(offset, 4)?);
        }
        Some(targets)
    }
}

/// Turns `aload_2` and its like into `aload 2`. There are four short forms for each type.
fn long_form(first: u8, rank: u8) -> (u8, Option<u16>) {
    (first + rank / 4, Some(u16::from(rank % 4)))
}

/// For an instruction with no local variable and no jump to follow.
fn operand_bytes(opcode: u8) -> Option<usize> {
    Some(match opcode {
        // bipush, ldc, newarray
        16 | 18 | 188 => 1,
        // sipush, ldc_w, ldc2_w, fields, calls, new, anewarray, checkcast, instanceof
        17 | 19 | 20 | 178..=184 | 187 | 189 | 192 | 193 => 2,
        // multianewarray
        197 => 3,
        // invokeinterface
        185 => 4,
        // Old compilers made a subroutine of a `finally`. It is not followed, so it is a handler.
        JSR => 2,
        JSR_W => 4,
        WIDE | 202.. => return None,
        _ => 0,
    })
}
