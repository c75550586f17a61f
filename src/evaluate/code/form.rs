//! Clojure forms, with their macros expanded and their symbols resolved.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;

use crate::evaluate::host::Class;
use crate::evaluate::value::{Library, Value};

/// The name of a var.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub namespace: String,
    pub name: String,
    /// Nearly every call looks a var up.
    hash: u64,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Rc<Self> {
        Rc::new(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            hash: FxBuildHasher.hash_one((namespace, name)),
        })
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

#[derive(Clone, Debug)]
pub struct Form(Rc<Node>);

#[derive(Debug)]
struct Node {
    kind: Kind,
    meta: Meta,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Constant(Value),
    Symbol(Rc<Symbol>),
    List(Vec<Form>),
    Vector(Vec<Form>),
    Set(Vec<Form>),
    /// Each key and then its value.
    Map(Vec<Form>),
}

#[derive(Debug, Default)]
pub struct Meta {
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The type hint.
    pub tag: Option<String>,
    /// The hint names a functional interface, so a function that is bound to it gets wrapped.
    pub adapts: bool,
    /// It is a `case` whose branch core.async's compiler would choose wrongly.
    pub confuses_go: bool,
    /// It is `(.get x)`, and a hint shows that x is no future.
    pub gets_no_future: bool,
    /// The metadata that the value gets at run time.
    pub extra: Option<Form>,
}

#[derive(Debug)]
pub struct Symbol {
    /// As it was written, with any namespace.
    pub text: String,
    /// What it means, unless a local has that name.
    pub meaning: Meaning,
}

#[derive(Debug)]
pub enum Meaning {
    Nothing,
    Var(Var),
    /// A function as the evaluator knows it, whatever its var holds. Models name functions so.
    Function(Value),
    Class(Class),
    /// `Owner/member`.
    Member(Class, String),
    /// `Owner.` or `Owner/new`.
    Constructor(Class),
}

#[derive(Debug)]
pub struct Var {
    pub name: Rc<Name>,
    pub is_macro: bool,
    pub tag: Option<String>,
    /// The value of a `^:const`, which the compiler writes in place of the var.
    pub inlined: Option<Value>,
}

impl Form {
    pub fn new(kind: Kind) -> Self {
        Self::with_meta(kind, Meta::default())
    }

    pub fn with_meta(kind: Kind, meta: Meta) -> Self {
        Self(Rc::new(Node { kind, meta }))
    }

    pub fn constant(value: Value) -> Self {
        Self::new(Kind::Constant(value))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Kind::List(items.into_iter().collect()))
    }

    pub fn vector(items: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Kind::Vector(items.into_iter().collect()))
    }

    pub fn symbol(text: &str, meaning: Meaning) -> Self {
        let text = text.to_owned();
        Self::new(Kind::Symbol(Rc::new(Symbol { text, meaning })))
    }

    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub fn meta(&self) -> &Meta {
        &self.0.meta
    }

    /// The same for each clone of one form, while any of them lives.
    pub fn identity(&self) -> usize {
        Rc::as_ptr(&self.0) as usize
    }

    /// The parts of a collection. Any other form has none.
    pub fn parts(&self) -> &[Self] {
        match self.kind() {
            Kind::List(parts) | Kind::Vector(parts) | Kind::Set(parts) | Kind::Map(parts) => parts,
            Kind::Constant(_) | Kind::Symbol(_) => &[],
        }
    }

    /// A part, or nil if there is none. A malformed body is for the compiler to report.
    pub fn part(&self, index: usize) -> Self {
        let part = self.parts().get(index).cloned();
        part.unwrap_or_else(|| Self::constant(Value::Nil))
    }

    pub fn parts_from(&self, index: usize) -> &[Self] {
        self.parts().get(index..).unwrap_or_default()
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.kind() {
            Kind::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    pub fn as_constant(&self) -> Option<&Value> {
        match self.kind() {
            Kind::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.as_symbol().map(|symbol| &*symbol.text)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind(), Kind::List(_))
    }

    pub fn is_vector(&self) -> bool {
        matches!(self.kind(), Kind::Vector(_))
    }

    /// The symbol that a list starts with.
    pub fn head(&self) -> Option<&str> {
        self.parts().first().filter(|_| self.is_list())?.text()
    }
}

impl Meaning {
    /// The library function or macro that this names.
    pub fn function_name(&self) -> Option<(Library, &str)> {
        match self {
            Self::Var(var) => Some((Library::of(&var.name.namespace)?, &var.name.name)),
            Self::Function(Value::Function(known)) => Some((known.library, &known.name)),
            _ => None,
        }
    }
}
