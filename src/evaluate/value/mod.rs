//! Abstract values. Each stands for a set of real Clojure values.
//!
//! Known data stands for itself. A known collection may have parts that are not known, as in
//! `{:id <some Long>, :reply <channel 3>}`. Values are immutable and cheap to clone, and `==` on
//! them tells apart all that a program can, such as classes and order. Clojure's `=` is in
//! `equality`.

mod collection;
mod equality;
mod join;
mod measure;
mod shared;
mod suspects;
mod types;
mod unknown;
pub mod widen;

pub use collection::{Collection, Shape};
pub use equality::Aliases;
pub use join::{join, join_all};
pub use measure::{Index, Measure, Name, Quantity};
pub use shared::{Shared, Traits};
pub use types::Split;
pub use unknown::{Assumed, Types, Unknown};

use super::host::{Class, Handle};
use crate::check::format::program::{Buffer, ChannelId, Peer, ProtocolId};

/// The most items that a known collection has.
pub const MAX_SIZE: usize = 1024;

/// A group of functions in the table of code.
pub type GroupId = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    /// A number and its class. An Integer, Short or Byte may also be a Long at run time, because
    /// the compiler boxes a primitive as either, depending on the form around it.
    Int(i64, Class),
    Keyword(Shared<String>),
    Constant(Shared<Constant>),
    Collection(Shared<Collection>),
    Unknown(Shared<Unknown>),
    Channel(Channel),
    /// The `k` of a protocol.
    Session(ProtocolId),
    Closure(Shared<Closure>),
    Function(Shared<Function>),
    /// A seq whose effects have yet to happen. The value inside is a function that gives its items.
    Lazy(Shared<Value>),
    Boxed(Shared<Boxed>),
}

/// A scalar that only the host can compute with, such as a string, a double or a class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constant {
    pub handle: Handle,
    pub class: Class,
    /// The length of a string.
    pub length: usize,
    /// For a big integer, the one value that stands for all that are `=` to it.
    pub canonical: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub id: ChannelId,
    pub kind: ChannelKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChannelKind {
    Plain,
    /// An Entente channel that `a/link` would accept.
    Linkable,
    /// What a go block or a thread puts its value on.
    Result,
    /// What `to-chan!` gives, once the number of its items is forgotten.
    Source,
    /// What the model of a promise, a thread, a latch or a lock waits on.
    Wait,
    /// A one-slot channel in which a model keeps its state.
    Cell,
    /// An argument of an entry point, or a top-level channel.
    Peer(Peer),
    Timeout,
    /// A port of an `alts!` that came from outside. It has an id only to be compared.
    Outside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BufferShape {
    pub kind: Buffer,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Closure {
    pub group: GroupId,
    /// Which function of the group it is. Only `letfn` makes a group of several.
    pub index: usize,
    pub captured: Vec<Value>,
}

/// A function that the evaluator knows by its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub library: Library,
    pub name: String,
    /// The class that a record's factory makes, or the real function of a role.
    pub subject: Option<Handle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Library {
    Core,
    Strings,
    CoreAsync,
    EntenteAsync,
    /// The helpers that models are written with.
    Model,
}

/// An object with one value inside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Boxed {
    pub tag: Tag,
    pub content: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    Reduced,
    Buffer(BufferShape),
    /// An endless seq. The content is a vector of one round.
    Cycle,
    /// An object that a model made, such as a mult, by the name that the model gave it.
    Model(String),
    /// An instance of a deftype, or an `ex-info`. The content is a vector of its fields.
    Instance(Class),
    /// A collection of any length whose items hold channels. The content is a vector of the channel
    /// that has the items, and an unknown of the same length. An open bag may still be added to.
    Bag {
        class: Class,
        is_open: bool,
    },
    /// An unknown map with entries that hold channels or code. See `library::extended`.
    Extended,
    /// A seq over a bag. The content is a vector of its first item, and perhaps a cursor.
    Walk,
}

impl Tag {
    /// The content is a vector whose length never changes.
    fn has_fields(&self) -> bool {
        matches!(
            self,
            Self::Cycle | Self::Instance(_) | Self::Extended | Self::Walk
        )
    }
}

impl Library {
    pub fn of(namespace: &str) -> Option<Self> {
        Some(match namespace {
            "clojure.core" => Self::Core,
            "clojure.string" => Self::Strings,
            "clojure.core.async" => Self::CoreAsync,
            "entente.async" => Self::EntenteAsync,
            _ => return None,
        })
    }

    pub fn is_async(self) -> bool {
        matches!(self, Self::CoreAsync | Self::EntenteAsync)
    }
}

impl ChannelKind {
    /// The program made it to pass messages on.
    pub fn is_ordinary(self) -> bool {
        matches!(self, Self::Plain | Self::Linkable | Self::Source)
    }
}

impl Channel {
    /// The program made it, so the checker knows its content.
    pub fn is_own(self) -> bool {
        !matches!(self.kind, ChannelKind::Timeout | ChannelKind::Outside)
    }
}

impl Value {
    pub fn long(number: i64) -> Self {
        Self::Int(number, Class::LONG)
    }

    pub fn keyword(name: &str) -> Self {
        Self::Keyword(Shared::leaf(name.to_owned(), Traits::empty()))
    }

    pub fn constant(constant: Constant) -> Self {
        Self::Constant(Shared::leaf(constant, Traits::empty()))
    }

    pub fn class(class: Class) -> Self {
        Self::constant(Constant {
            handle: class.0,
            class: Class::CLASS,
            length: 0,
            canonical: None,
        })
    }

    pub fn closure(group: GroupId, index: usize, captured: Vec<Self>) -> Self {
        let closure = Closure {
            group,
            index,
            captured,
        };
        Self::Closure(Shared::around(closure, Traits::CODE, |closure| {
            &closure.captured
        }))
    }

    pub fn function(library: Library, name: &str) -> Self {
        Self::function_of(library, name, None)
    }

    pub fn function_of(library: Library, name: &str, subject: Option<Handle>) -> Self {
        let name = name.to_owned();
        Self::Function(Shared::leaf(
            Function {
                library,
                name,
                subject,
            },
            Traits::CODE,
        ))
    }

    pub fn lazy(thunk: Self) -> Self {
        Self::Lazy(Shared::around(
            thunk,
            Traits::CODE | Traits::LAZY,
            std::slice::from_ref,
        ))
    }

    pub fn boxed(tag: Tag, content: Self) -> Self {
        let own = match tag {
            Tag::Cycle if content.has(Traits::LAZY_SEQ) => Traits::OPAQUE | Traits::LAZY_SEQ,
            Tag::Buffer(_) => Traits::OPAQUE | Traits::BUFFER,
            Tag::Bag { is_open: true, .. } | Tag::Walk => Traits::OPAQUE | Traits::COUNTER,
            _ => Traits::OPAQUE,
        };
        let boxed = Boxed { tag, content };
        Self::Boxed(Shared::around(boxed, own, |boxed| {
            std::slice::from_ref(&boxed.content)
        }))
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number, _) => Some(*number),
            _ => None,
        }
    }

    pub fn as_keyword(&self) -> Option<&str> {
        match self {
            Self::Keyword(name) => Some(name),
            _ => None,
        }
    }

    pub fn as_class(&self) -> Option<Class> {
        match self {
            Self::Constant(known) if known.class == Class::CLASS => Some(Class(known.handle)),
            _ => None,
        }
    }

    pub fn as_collection(&self) -> Option<&Collection> {
        match self {
            Self::Collection(collection) => Some(collection),
            _ => None,
        }
    }

    pub fn as_unknown(&self) -> Option<&Unknown> {
        match self {
            Self::Unknown(unknown) => Some(unknown),
            _ => None,
        }
    }

    pub fn as_own_channel(&self) -> Option<Channel> {
        match self {
            Self::Channel(channel) if channel.is_own() => Some(*channel),
            _ => None,
        }
    }

    /// The name, if this is a function of `library`.
    pub fn name_in(&self, library: Library) -> Option<&str> {
        match self {
            Self::Function(function) if function.library == library => Some(&function.name),
            _ => None,
        }
    }

    /// The content, if this is an object that a model made under this name.
    pub fn inside(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Boxed(boxed) if matches!(&boxed.tag, Tag::Model(own) if own == name) => {
                Some(&boxed.content)
            }
            _ => None,
        }
    }

    /// The class of a known scalar other than nil.
    pub fn scalar_class(&self) -> Option<Class> {
        match self {
            Self::Bool(_) => Some(Class::BOOLEAN),
            Self::Int(_, class) => Some(*class),
            Self::Keyword(_) => Some(Class::KEYWORD),
            Self::Constant(constant) => Some(constant.class),
            _ => None,
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn is_scalar(&self) -> bool {
        self.is_nil() || self.scalar_class().is_some()
    }

    pub fn is_keyword(&self) -> bool {
        self.scalar_class() == Some(Class::KEYWORD)
    }

    pub fn is_number(&self) -> bool {
        let is_number = |class| (Class::NUMBER..=Class::RATIO).contains(&class);
        self.scalar_class().is_some_and(is_number)
    }

    /// A record whose entries are all known.
    pub fn is_record(&self) -> bool {
        self.shape().and_then(Shape::record_class).is_some()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// A collection of which only some parts with channels or code are known.
    pub fn is_boxed_collection(&self) -> bool {
        matches!(self, Self::Boxed(it)
            if matches!(it.tag, Tag::Bag { .. } | Tag::Extended | Tag::Walk))
    }

    pub fn is_lazy(&self) -> bool {
        matches!(self, Self::Lazy(_))
    }

    /// A known scalar, or a known collection of any parts.
    pub fn has_known_form(&self) -> bool {
        self.is_scalar() || self.as_collection().is_some()
    }

    /// The values directly inside this one.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Collection(collection) => &collection.parts,
            Self::Closure(closure) => &closure.captured,
            Self::Lazy(thunk) => std::slice::from_ref(thunk),
            Self::Boxed(boxed) => std::slice::from_ref(&boxed.content),
            _ => &[],
        }
    }

    /// This value with `change` applied to its parts. Keys and the members of a set stay.
    pub fn map_parts(&self, mut change: impl FnMut(&Self) -> Self) -> Self {
        match self {
            Self::Collection(collection) => collection.map_values(change),
            Self::Closure(closure) => {
                let captured = closure.captured.iter().map(change).collect();
                Self::closure(closure.group, closure.index, captured)
            }
            Self::Lazy(thunk) => Self::lazy(change(thunk)),
            Self::Boxed(boxed) => Self::boxed(boxed.tag.clone(), change(&boxed.content)),
            _ => self.clone(),
        }
    }

    /// Visits this value and its parts at any depth, but only those that have one of `traits`.
    pub fn visit(&self, traits: Traits, visitor: &mut impl FnMut(&Self)) {
        if self.has(traits) {
            visitor(self);
            self.parts()
                .iter()
                .for_each(|part| part.visit(traits, visitor));
        }
    }

    /// True if this is `part`, or has it at any depth.
    pub fn holds(&self, part: &Self) -> bool {
        self.may_hold(part) && (self == part || self.parts().iter().any(|inner| inner.holds(part)))
    }

    /// False if its traits alone show that it does not hold `part`.
    pub fn may_hold(&self, part: &Self) -> bool {
        self.traits().contains(part.traits() - Traits::LAZY_SEQ)
    }
}
