//! One instruction of register code.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use smallvec::{SmallVec, smallvec};

use super::form::Name;
use crate::evaluate::host::Class;
use crate::evaluate::value::{GroupId, Library, Value};

/// Register 0 holds the closure that is running.
pub type Register = u32;
pub type Registers = FixedBitSet;

/// A position in an arity's code. While the code is being written, it is a label.
pub type Pc = u32;

/// Identifies an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct At {
    pub arity: u32,
    pub pc: Pc,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    Constant(Value),
    Var(Rc<Name>),
}

#[derive(Clone, Debug, Default)]
pub enum Op {
    #[default]
    Move,
    /// Gives its first operand, which an earlier comparison of the others gave. It gives either
    /// answer if one of those is a number that can change, such as an `AtomicLong`.
    SameAnswer,
    Jump(Pc),
    /// Goes on if its operand is truthy.
    Branch {
        otherwise: Pc,
    },
    Case {
        clauses: Vec<(Value, Pc)>,
        otherwise: Pc,
    },
    /// Sets the variables of a loop or a function, whose body starts at `head`. Its `tallies` are
    /// the variables that change from turn to turn, if only channels decide when it ends.
    Enter {
        variables: Vec<Register>,
        head: Pc,
        loops: bool,
        tallies: Vec<Register>,
    },
    /// `control` has the registers that the loop's end depends on.
    Recur {
        variables: Vec<Register>,
        head: Pc,
        control: Registers,
    },
    Return,
    Throw(Throw),
    /// Never runs. A throw reads it to find the clause to go to. `locked` marks that of `locking`,
    /// and `reports` that of `clojure.test/is`.
    Catch {
        clauses: Vec<(Class, Pc)>,
        otherwise: Pc,
        locked: bool,
        reports: bool,
    },
    Closure(GroupId),
    /// Gives the function at this index, of the group that its operand belongs to.
    Sibling(usize),
    Collect(Literal),
    Interop(Member),
    /// The first operand is the function.
    Call,
}

/// Why an instruction throws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throw {
    Written,
    /// A `case` with no default has met what its author holds impossible.
    NoMatch,
    /// No clause of a `try` takes the exception.
    Uncaught,
    AfterFinally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Vector,
    Set,
    Map,
    /// A map literal that a go block builds, because it parks inside it.
    HashMap,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub kind: MemberKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberKind {
    Constructor(Class),
    StaticField(Class),
    Static(Class),
    Instance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Static,
    Dynamic,
}

/// The kinds of operation that a report lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Put,
    Take,
    Alts,
    Close,
    /// A call of unknown code, which may do any of the others.
    Call,
    /// A wait for a promise, a future, a thread, a latch or a lock.
    Wait,
    /// What the caller of an entry point does with a channel that it was given back or sent.
    CallersPut,
    CallersReply,
    CallersTake,
    // Reaching one of these is a finding of the same name.
    BlockingInGo,
    ClosedTimeout,
    LostMessage,
    Overflow,
    ParkingOutsideGo,
}

impl Operation {
    pub fn is_warning(self) -> bool {
        self >= Self::BlockingInGo
    }
}

/// The methods of Java's locks, latches, threads and futures that wait with no time limit.
pub const WAITING_METHODS: &[&str] = &[
    "acquire",
    "acquireUninterruptibly",
    "await",
    "join",
    "lock",
    "lockInterruptibly",
];

/// The functions of clojure.core that do.
pub const WAITING_FUNCTIONS: &[&str] = &["await", "deref"];

/// A `reify` keeps its interfaces like a method, under this name, which no method can have.
pub const INTERFACES: &str = "interfaces@";

/// What is known of a call that stands in the source.
#[derive(Clone, Debug, Default)]
pub struct Written {
    /// One number for a form, though a `finally` is lowered twice.
    pub site: u32,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub mark: Option<Mark>,
    /// It gives the value that an `if` tests.
    pub is_test: bool,
    /// It is in a form that core.async's compiler leaves as it is, even in a go block.
    pub is_verbatim: bool,
    /// See [`super::form::Meta::gets_no_future`].
    pub gets_no_future: bool,
    /// The number of a call that makes a channel, by which the session can vouch for it.
    pub maker: Option<u32>,
    /// The roles in `(op (k ::p ::q) ...)`, to name an operation that was never reached.
    pub roles: Option<[Value; 2]>,
}

bitflags::bitflags! {
    /// What the `try` forms around an instruction do.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Handlers: u8 {
        const ANY = 1;
        const CATCH = 1 << 1;
        const LOCK = 1 << 2;
        /// A clause names InterruptedException.
        const EXPECTS_INTERRUPT = 1 << 3;
        /// A clause names it or one of its superclasses.
        const CATCHES_INTERRUPT = 1 << 4;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Instruction {
    pub op: Op,
    pub operands: Vec<Operand>,
    pub result: Option<Register>,
    /// The innermost `Catch` around it.
    pub handler: Option<Pc>,
    /// The head of the loop whose end it helps to decide.
    pub exit: Option<Pc>,
    pub written: Option<Written>,

    // `prepare` fills in the rest.
    /// The registers that may be read from here on.
    pub live: Registers,
    /// The registers that are still needed while a call runs.
    pub waiting: Registers,
    /// The registers that feed an instruction which has an `exit`.
    pub tested: Registers,
    pub handlers: Handlers,
    /// A call's result is read more than once, or may end a loop.
    pub is_shared: bool,
    pub is_discarded: bool,
    pub is_tail: bool,
}

impl Operand {
    pub fn register(&self) -> Option<Register> {
        match self {
            Self::Register(register) => Some(*register),
            _ => None,
        }
    }

    /// The library function that this names, whatever its var holds.
    pub fn function_name(&self) -> Option<(Library, &str)> {
        match self {
            Self::Var(var) => Some((Library::of(&var.namespace)?, &var.name)),
            Self::Constant(Value::Function(known)) => Some((known.library, &known.name)),
            _ => None,
        }
    }
}

impl Instruction {
    pub fn new(op: Op, operands: Vec<Operand>) -> Self {
        Self {
            op,
            operands,
            ..Self::default()
        }
    }

    pub fn callee(&self) -> Option<(Library, &str)> {
        matches!(self.op, Op::Call).then(|| self.operands[0].function_name())?
    }

    pub fn calls_core(&self, names: &[&str]) -> bool {
        matches!(self.callee(), Some((Library::Core, name)) if names.contains(&name))
    }

    /// The function of core.async, or Entente's twin of it, that this calls.
    pub fn async_callee(&self) -> Option<&str> {
        let (library, name) = self.callee()?;
        library.is_async().then_some(name)
    }

    pub fn starts_block(&self) -> bool {
        matches!(self.async_callee(), Some("go" | "thread" | "io-thread"))
    }

    /// It calls a method with one of these names, and gives that no arguments.
    fn calls_bare_method(&self, names: &[&str]) -> bool {
        matches!(&self.op, Op::Interop(Member { kind: MemberKind::Instance, name })
            if self.operands.len() == 1 && names.contains(&name.as_str()))
    }

    /// It is a call such as `(.await latch)`.
    pub fn is_java_wait(&self) -> bool {
        self.calls_bare_method(WAITING_METHODS)
    }

    /// It is `(.get x)`, which waits if x is a future.
    pub fn may_get_future(&self) -> bool {
        self.calls_bare_method(&["get"])
            && !self.written.as_ref().is_some_and(|it| it.gets_no_future)
    }

    /// It names a function that uses channels, or waits in some other way.
    pub fn may_wait(&self) -> bool {
        let mut names = self.operands.iter().filter_map(Operand::function_name);
        self.is_java_wait()
            || self.may_get_future()
            || names.any(|(library, name)| {
                library.is_async()
                    || (library == Library::Core && WAITING_FUNCTIONS.contains(&name))
            })
    }

    pub fn mark(&self) -> Option<Mark> {
        self.written.as_ref()?.mark
    }

    pub fn maker(&self) -> Option<u32> {
        self.written.as_ref()?.maker
    }

    pub fn read_registers(&self) -> impl Iterator<Item = Register> + '_ {
        self.operands.iter().filter_map(Operand::register)
    }

    /// The positions that may run next, other than by a throw.
    pub fn successors(&self, pc: Pc) -> SmallVec<[Pc; 2]> {
        match &self.op {
            Op::Return | Op::Throw(_) => smallvec![],
            Op::Jump(head) | Op::Enter { head, .. } | Op::Recur { head, .. } => smallvec![*head],
            Op::Branch { otherwise } => smallvec![pc + 1, *otherwise],
            Op::Case { clauses, otherwise } => {
                clauses.iter().map(|c| c.1).chain([*otherwise]).collect()
            }
            Op::Catch {
                clauses, otherwise, ..
            } => clauses.iter().map(|c| c.1).chain([*otherwise]).collect(),
            _ => smallvec![pc + 1],
        }
    }

    /// Replaces each label with its position.
    pub(super) fn locate(&mut self, positions: &[Pc]) {
        let mut labels = SmallVec::<[_; 4]>::new();
        labels.extend(self.handler.iter_mut().chain(&mut self.exit));
        match &mut self.op {
            Op::Jump(head) | Op::Enter { head, .. } | Op::Recur { head, .. } => labels.push(head),
            Op::Branch { otherwise } => labels.push(otherwise),
            Op::Case { clauses, otherwise } => {
                labels.extend(clauses.iter_mut().map(|c| &mut c.1).chain([otherwise]));
            }
            Op::Catch {
                clauses, otherwise, ..
            } => {
                labels.extend(clauses.iter_mut().map(|c| &mut c.1).chain([otherwise]));
            }
            _ => {}
        }
        labels
            .into_iter()
            .for_each(|label| *label = positions[*label as usize]);
    }
}
