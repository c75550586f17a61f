//! Names the unknowns that the body works out once, and gives the checker a size for each that a
//! loop or a buffer depends on. So two loops over one unknown `n` are known to run equally often.

use super::state::{Frame, Site, State};
use super::{IndexMap, IndexSet, Machine, Purpose};
use crate::check::format::program::{Amount, ChannelId, SizeId};
use crate::evaluate::code::{At, Instruction, Member, MemberKind, Pc};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Measure, Name, Quantity, Traits, Value};

/// How deep in a collection unknowns are named, and how many lookups a name may rest on.
const MAX_DEPTH: usize = 4;

/// How the names of the methods that change a collection in place start.
#[rustfmt::skip]
const MUTATING_METHODS: &[&str] = &[
    "add", "append", "arraycopy", "clear", "compute", "delete", "drain", "fill", "insert", "load",
    "merge", "offer", "poll", "pop", "push", "put", "remove", "replace", "retain", "reverse", "set",
    "shuffle", "sort", "swap", "take", "transfer",
];

/// A transient is made to be changed, so what these give gets no name.
const TRANSIENTS: &[&str] = &["assoc!", "conj!", "disj!", "dissoc!", "pop!", "transient"];

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    /// The nth unknown in what an instruction gives, under these calls.
    Result(Vec<At>, usize),
    /// What a lookup with these arguments finds in another value.
    Part(Name, Vec<Value>),
    Length(Name),
    /// The size of this channel's buffer, of which nothing else is known.
    Buffer(ChannelId),
}

#[derive(Default)]
pub struct Names {
    origins: IndexSet<Origin>,
    /// The arities that have had a part in a tail call. The position of each gives its bit.
    arities: IndexSet<u32>,
    /// The names that are sizes, each with its first use and whether it may size a pool.
    pub sizes: IndexMap<Name, (Site, bool)>,
}

impl Names {
    /// Notes that a frame takes the place of another, by a tail call.
    pub(super) fn note_tail_call(&mut self, callee: &mut Frame, caller: &Frame) {
        let mut bit = |frame: &Frame| 1u64 << (self.arities.insert_full(frame.arity.id).0 % 64);
        let callers = caller.tail_callers | bit(caller);
        callee.tail_callers = if callers & bit(callee) == 0 {
            callers
        } else {
            u64::MAX
        };
    }

    fn of(&mut self, origin: Origin) -> Quantity {
        Quantity::named(self.origins.insert_full(origin).0 as Name)
    }

    fn depth(&self, name: Name) -> usize {
        match self.origins[name as usize] {
            Origin::Part(whole, _) | Origin::Length(whole) => 1 + self.depth(whole),
            Origin::Result(..) | Origin::Buffer(_) => 0,
        }
    }

    fn is_length(&self, name: Name) -> bool {
        matches!(self.origins[name as usize], Origin::Length(_))
    }

    /// The name of a value that a name stands for exactly, unless that is too deep to build on.
    fn whole(&self, value: &Value) -> Option<Name> {
        let name = value.quantity().filter(|it| it.plus == 0)?.name?;
        (self.depth(name) < MAX_DEPTH).then_some(name)
    }

    pub(super) fn part(&mut self, whole: &Value, lookup: &[Value]) -> Option<Quantity> {
        let whole = self
            .whole(whole)
            .filter(|_| lookup.iter().all(Value::is_scalar))?;
        Some(self.of(Origin::Part(whole, lookup.to_vec())))
    }

    /// The length of a collection that is not known.
    pub(super) fn length(&mut self, collection: &Value) -> Option<Quantity> {
        match collection.measure()? {
            Measure::Length(length) => Some(length),
            _ => self.whole(collection).map(|it| self.of(Origin::Length(it))),
        }
    }

    fn name_parts(
        &mut self,
        value: &Value,
        place: &[At],
        count: &mut usize,
        depth: usize,
    ) -> Value {
        if value.is_unknown() && value.measure().is_none() && !value.is_some_boolean() {
            *count += 1;
            value.measured(Some(Measure::Is(
                self.of(Origin::Result(place.to_vec(), *count)),
            )))
        } else if value.shape().is_some() && value.has(Traits::INEXACT) && depth < MAX_DEPTH {
            value.map_parts(|part| self.name_parts(part, place, count, depth + 1))
        } else {
            value.clone()
        }
    }

    /// Names the unknowns among the locals from around the body.
    pub fn captured(&mut self, values: &[Value]) -> Vec<Value> {
        let mut count = 0;
        values
            .iter()
            .map(|it| self.name_parts(it, &[], &mut count, 0))
            .collect()
    }
}

impl Frame {
    /// Whether its instruction may run again under the same callers.
    fn may_repeat(&self) -> bool {
        let mut later = (self.pc..).zip(&self.arity.code[self.pc as usize..]);
        let jumps_back =
            |(pc, here): (Pc, &Instruction)| here.successors(pc).iter().any(|&to| to <= self.pc);
        self.tail_callers == u64::MAX || later.any(jumps_back)
    }
}

impl Machine<'_> {
    /// The value with its unknowns named, if the current instruction runs at most once.
    pub(super) fn named(&mut self, state: &State, value: Value) -> Value {
        let is_once = state.is_main
            && self.run.purpose == Purpose::Process
            && value.has(Traits::INEXACT)
            && !state.instruction().calls_core(TRANSIENTS)
            && !state.callers.iter().any(|it| it.is_repeated())
            && !state.frames().any(Frame::may_repeat);
        if !is_once {
            return value;
        }
        let place: Vec<_> = state.frames().map(Frame::at).collect();
        self.names.name_parts(&value, &place, &mut 0, 0)
    }

    /// True for a named unknown whose length and parts may differ from one look to the next.
    pub(super) fn may_change(&self, collection: &Value) -> bool {
        let immutable = [Class::COLLECTION, Class::STRING, Class::NIL];
        let is = |bases: &[Class]| self.world.classes.is_surely(collection, bases);
        collection.is_unknown()
            && collection.quantity().is_some()
            && !is(&immutable)
            && (self.premises.is_session || self.premises.mutates || is(&[Class::CHAR_SEQUENCE]))
    }

    /// True if this call of a Java method may change a collection or an array in place.
    pub(super) fn is_mutation(&self, member: &Member, arguments: &[Value]) -> bool {
        let may_be_collection = |class| {
            class == Class::OBJECT
                || (self.world.classes)
                    .is_within_any(class, &[Class::JAVA_COLLECTION, Class::JAVA_MAP])
        };
        let name = &member.name;
        MUTATING_METHODS.iter().any(|start| name.starts_with(start))
            && (member.kind != MemberKind::Instance
                || arguments[0].types().iter().any(may_be_collection))
    }

    /// What a value is as a whole number from 0 up. With no session, an unknown that is used as a
    /// count is taken to be one, and the report says so. A session acts on its proof, so there it
    /// must be an integer, and may be negative.
    pub(super) fn count_in(&self, value: &Value) -> Option<Quantity> {
        let classes = &self.world.classes;
        let is_whole = match self.premises.is_session {
            true => classes.is_surely(value, Class::FIXED_INTEGERS),
            false => classes.may_be(value, Class::LONG) || classes.may_be(value, Class::INTEGER),
        };
        value.quantity().filter(|_| is_whole)
    }

    pub(super) fn may_be_negative(&self, quantity: Quantity) -> bool {
        self.premises.is_session && quantity.name.is_some_and(|it| !self.names.is_length(it))
    }

    /// `quantity + more`. A negative size counts as 0, and that would be wrong for a sum.
    pub(super) fn offset(&self, quantity: Quantity, more: i64) -> Option<Quantity> {
        quantity
            .add(more)
            .filter(|_| more == 0 || !self.may_be_negative(quantity))
    }

    pub(super) fn amount(&mut self, Quantity { name, plus }: Quantity, site: Site) -> Amount {
        let size = name.map(|name| {
            let may_size_pool = !self.premises.is_session && !self.names.is_length(name);
            let entry = self.names.sizes.entry(name);
            let index = entry.index();
            entry.or_insert((site, may_size_pool));
            index as SizeId
        });
        Amount { size, plus }
    }

    /// The size of a buffer whose argument is not known, if it can be taken for a number. With no
    /// name, it stays empty until the channel is made.
    pub(super) fn unknown_size(&mut self, size: &Value, site: Site) -> Option<Amount> {
        let (classes, is_session) = (&self.world.classes, self.premises.is_session);
        let is_number = match is_session {
            true => classes.is_surely(size, Class::FIXED_INTEGERS),
            false => classes.may_be(size, Class::LONG),
        };
        (self.premises.counts && size.is_unknown() && is_number).then(|| {
            // The checker takes the size to be at least 1 everywhere, and not only from here on.
            let named = size.quantity().filter(|_| !is_session);
            self.amount(named.unwrap_or(Quantity::known(0)), site)
        })
    }

    /// Gives a new channel's buffer a size of its own, if it is unknown and has no name.
    pub(super) fn name_buffer(&mut self, id: ChannelId) {
        let info = &self.channels[id as usize];
        if info.unknown_size.is_some_and(|it| it.size.is_none()) {
            let (own, site) = (self.names.of(Origin::Buffer(id)), info.site);
            self.channels[id as usize].unknown_size = Some(self.amount(own, site));
        }
    }
}
