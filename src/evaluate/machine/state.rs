//! The local state of a process, and the effects at which it stops.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use smallvec::SmallVec;

use super::callers::{Caller, Callers};
use super::channels::ChannelInfo;
use super::notes::Thing;
use crate::check::format::program::{LinkId, Stage};
use crate::evaluate::code::{Arity, At, Group, Instruction, Mark, Operation, Pc};
use crate::evaluate::code::{Register, Registers};
use crate::evaluate::value::{Shape, Value};

/// The room that a new frame has for the values that it computes.
const SPARE_REGISTERS: usize = 12;

/// The user's call that is being run, and the mark that it is under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site {
    pub origin: Option<At>,
    pub mark: Option<Mark>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub arity: Rc<Arity>,
    pub pc: Pc,
    /// Sorted by register. One that is missing holds nil.
    pub registers: Vec<(Register, Value)>,
    /// What the frame has inherited. A model's operations are charged to the user's call.
    pub context: Site,
    /// For the head of each loop, the registers that fed a test of its end that could go either
    /// way.
    pub undecided: BTreeSet<(Pc, Register)>,
    /// It has run a counted loop.
    pub is_counting: bool,
    /// In an attempt that counts, a bit for each arity whose frame it has replaced by tail calls.
    /// All are set once one may have come round again.
    pub tail_callers: u64,
}

/// Each step hands its state on through several calls, and moving a pointer is cheapest.
pub type State = Box<Process>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Process {
    pub top: Frame,
    pub callers: Callers,
    /// The channel on which the process puts its value, or nil.
    pub result: Value,
    pub is_main: bool,
    /// The process is one of the user's go blocks.
    pub is_go: bool,
    /// The current instruction has had its warning, and is being run again.
    pub is_warned: bool,
    /// It has slept since its last channel operation.
    pub has_slept: bool,
    /// `Premises::stalling` names it.
    pub may_stall: bool,
    /// The message that its last effect took, and where.
    pub taken: Option<(Value, Site)>,
    /// The locks that it holds, once for each time that it has taken them.
    pub locks: Vec<Value>,
    /// What has gone out of sight since the last effect.
    pub escaping: BTreeSet<Thing>,
    /// The loops whose current turn has had no choice in it, by the depth of the call and the head.
    pub choice_free: SmallVec<[(usize, Pc); 2]>,
}

/// A process that stands at an effect.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stop {
    /// `None` if the effect is the process's last.
    pub state: Option<State>,
    pub is_main: bool,
    /// The checker hands these to outsiders first.
    pub escaping: BTreeSet<Thing>,
    /// It gets to the effect only if an outsider ends a wait in unknown code.
    pub waits_first: bool,
    pub effect: Effect,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    End,
    /// An exception has ended the process. The others run on until the failure reaches them.
    Failing,
    Abort,
    New(ChannelInfo),
    /// A select that is `paired` gives its value and its port.
    Select {
        site: Option<(Site, Operation)>,
        branches: Vec<Branch>,
        paired: bool,
    },
    Close {
        site: Option<(Site, Operation)>,
        port: Value,
    },
    Link {
        port: Value,
        link: LinkId,
    },
    Spawn {
        function: Value,
        result: Value,
        site: Site,
        is_go: bool,
    },
    NilPut((Site, Operation)),
    /// Makes a finding, and then the instruction is run again.
    Warn((Site, Operation)),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Branch {
    pub port: Value,
    pub offer: Offer,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Offer {
    Take,
    Put {
        value: Value,
        parked: bool,
        stage: Stage,
    },
    /// An operation on a channel that is not the program's own, and what it gives.
    Wait(Value),
    Default(Value),
    /// Gives nil, once nothing else can happen.
    GiveUp,
    /// Throws `InterruptedException`, once nothing else can happen. Cancelling a task makes it
    /// escape, so no proof rests on an earlier interrupt being left out.
    Interrupt,
}

impl PartialEq for Arity {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Arity {}

impl Hash for Arity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl Frame {
    /// `lazy_rest` says that the last arguments come from a lazy seq.
    pub fn new(
        group: &Group,
        arity: &Rc<Arity>,
        closure: &Value,
        arguments: &[Value],
        context: Site,
        lazy_rest: bool,
    ) -> Self {
        let (fixed, rest) =
            arguments.split_at(arity.parameters.len() - usize::from(arity.has_rest));
        let rest =
            (!rest.is_empty()).then(|| Value::collection(Shape::seq(lazy_rest), rest.to_vec()));
        let given = 1 + group.captures.len() + arity.parameters.len();
        let mut registers = Vec::with_capacity(given + SPARE_REGISTERS);
        registers.push((0, closure.clone()));
        registers.extend(
            group
                .captures
                .iter()
                .copied()
                .zip(closure.parts().iter().cloned()),
        );
        registers.extend(
            arity
                .parameters
                .iter()
                .copied()
                .zip(fixed.iter().cloned().chain(rest)),
        );
        registers.sort_unstable_by_key(|(register, _)| *register);
        Self {
            arity: Rc::clone(arity),
            pc: 0,
            registers,
            context,
            undecided: BTreeSet::new(),
            is_counting: false,
            tail_callers: 0,
        }
    }

    pub fn instruction(&self) -> &Instruction {
        &self.arity.code[self.pc as usize]
    }

    pub fn at(&self) -> At {
        At {
            arity: self.arity.id,
            pc: self.pc,
        }
    }

    fn find(&self, register: Register) -> Result<usize, usize> {
        self.registers
            .binary_search_by_key(&register, |(own, _)| *own)
    }

    pub fn get(&self, register: Register) -> &Value {
        self.find(register)
            .map_or(&Value::Nil, |index| &self.registers[index].1)
    }

    pub fn set(&mut self, register: Register, value: Value) {
        // Registers are numbered in the order of the code, so a new one usually comes last.
        if self
            .registers
            .last()
            .is_none_or(|(last, _)| *last < register)
        {
            if self.registers.len() == self.registers.capacity() {
                self.registers.reserve(SPARE_REGISTERS);
            }
            return self.registers.push((register, value));
        }
        match self.find(register) {
            Ok(index) => self.registers[index].1 = value,
            Err(index) => self.registers.insert(index, (register, value)),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.registers.iter().map(|(_, value)| value)
    }

    /// Drops the registers that are not needed, so that equal states look equal.
    pub fn keep(&mut self, needed: impl Fn(&Instruction) -> &Registers) {
        let needed = needed(&self.arity.code[self.pc as usize]);
        self.registers
            .retain(|(register, _)| needed.contains(*register as usize));
    }

    /// This frame as it waits for its call to return.
    pub fn suspended(&self) -> Self {
        let is_needed = |(register, _): &&(Register, _)| {
            self.instruction().waiting.contains(*register as usize)
        };
        self.with_registers(self.registers.iter().filter(is_needed).cloned().collect())
    }

    /// Becomes a copy of `caller`, with the room for registers that it has now.
    pub fn return_to(&mut self, caller: &Self) {
        let mut registers = std::mem::take(&mut self.registers);
        registers.clear();
        registers.extend_from_slice(&caller.registers);
        *self = caller.with_registers(registers);
    }

    fn with_registers(&self, registers: Vec<(Register, Value)>) -> Self {
        Self {
            arity: Rc::clone(&self.arity),
            registers,
            undecided: self.undecided.clone(),
            ..*self
        }
    }

    pub fn map_values(mut self, mut change: impl FnMut(&Value) -> Value) -> Self {
        self.registers
            .iter_mut()
            .for_each(|(_, value)| *value = change(value));
        self
    }
}

impl Process {
    pub fn starting_in(top: Frame) -> State {
        Box::new(Self {
            top,
            callers: Callers::default(),
            result: Value::Nil,
            is_main: false,
            is_go: false,
            is_warned: false,
            has_slept: false,
            may_stall: false,
            locks: Vec::new(),
            taken: None,
            escaping: BTreeSet::new(),
            choice_free: SmallVec::new(),
        })
    }

    pub fn instruction(&self) -> &Instruction {
        self.top.instruction()
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        [&self.top].into_iter().chain(self.callers.frames())
    }

    /// Changes each value in each frame, except in those that repeat, which must stay few.
    pub fn map_values(&mut self, change: impl Fn(&Value) -> Value) {
        let in_frame = |frame: &Frame| frame.clone().map_values(&change);
        let in_caller = |caller: &Caller| match caller {
            Caller::One(frame) => Caller::One(in_frame(frame)),
            Caller::Repeated(_) => caller.clone(),
        };
        let callers: Vec<_> = self.callers.iter().map(in_caller).collect();
        self.callers = callers.into_iter().rfold(Callers::default(), Callers::push);
        self.top = in_frame(&self.top);
    }

    pub fn site(&self) -> Site {
        let (here, inherited) = (self.instruction(), self.top.context);
        let is_own = here.written.is_some() && !self.top.arity.is_model;
        Site {
            origin: if is_own {
                Some(self.top.at())
            } else {
                inherited.origin
            },
            mark: here.mark().or(inherited.mark),
        }
    }

    /// True if the process can still reach this value once the current call is over.
    pub fn holds_elsewhere(&self, value: &Value) -> bool {
        let top = self.top.suspended();
        let mut values = top
            .values()
            .chain(self.callers.frames().flat_map(Frame::values));
        values.any(|own| own.holds(value))
    }

    /// Notes that the current test tells nothing about when its loop will end.
    pub fn unsettle(&mut self) {
        let here = &self.top.arity.code[self.top.pc as usize];
        if let Some(head) = here.exit {
            // Register 0 is no variable, and marks the loop even if nothing fed the test.
            let registers = here.tested.ones().chain([0]);
            self.top
                .undecided
                .extend(registers.map(|register| (head, register as Register)));
        }
    }
}

impl Stop {
    /// Every value that the process holds.
    pub fn values(&self) -> Vec<&Value> {
        let mut values = Vec::new();
        if let Some(state) = &self.state {
            values.extend(
                state
                    .frames()
                    .flat_map(Frame::values)
                    .chain([&state.result])
                    .chain(&state.locks),
            );
        }
        match &self.effect {
            Effect::Select { branches, .. } => {
                for Branch { port, offer } in branches {
                    values.push(port);
                    if let Offer::Put { value, .. } | Offer::Wait(value) | Offer::Default(value) =
                        offer
                    {
                        values.push(value);
                    }
                }
            }
            Effect::New(info) => values.push(&info.transducer),
            Effect::Close { port, .. } | Effect::Link { port, .. } => values.push(port),
            Effect::Spawn {
                function, result, ..
            } => values.extend([function, result]),
            _ => {}
        }
        values
    }
}
