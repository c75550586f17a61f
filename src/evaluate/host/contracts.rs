//! The contracts of Java and Clojure that the evaluator relies on, and which of them are in doubt.
//!
//! `(str x)` is a string only if `toString` gives one. The evaluator takes that for granted until
//! it meets a *suspect*: an object that may break the contract, such as one with its own
//! `toString`. From then on it trusts no value that may be that object, and the attempt starts
//! again. So it does not matter how the object travels, or whether the evaluator loses sight of it.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashSet;

use super::{Class, Classes, Datum};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contract {
    /// An object's text or name is a string.
    Text,
    /// An object equals only values of its own kind.
    Equality,
    /// A collection keeps what it is given.
    Storing,
    /// Reducing a collection is the same as walking its seq.
    Reducing,
    /// `applyTo` does what `invoke` does.
    Applying,
    /// A Boolean is `true` or `false` itself.
    Booleans,
    /// A vector keeps its items, though `vec` may build it on an array.
    Vectors,
    /// The same, for a vector that was made before the body ran.
    HeldVectors,
    /// Changing an atom calls no validator or watch, either of which may throw.
    Atoms,
}

/// The contracts that a sign puts in doubt. A sign is the name of a method that an object defines,
/// or a word with a colon for what else it may be.
fn doubted_by(sign: &str) -> &'static [Contract] {
    match sign {
        "toString" | "getName" => &[Contract::Text],
        "equals" | "equiv" => &[Contract::Equality],
        "assoc" | "cons" | "more" | "withMeta" | "asTransient" | ":sorted-by" => {
            &[Contract::Storing]
        }
        "reduce" | "kvreduce" | "coll_reduce" | "kv_reduce" => &[Contract::Reducing],
        "applyTo" => &[Contract::Applying],
        ":boolean-copy" => &[Contract::Booleans],
        ":array" => &[Contract::Vectors],
        ":held-array" => &[Contract::Vectors, Contract::HeldVectors],
        ":watched-atom" => &[Contract::Atoms],
        _ => &[],
    }
}

impl Contract {
    pub fn is_doubted_by(self, sign: &str) -> bool {
        doubted_by(sign).contains(&self)
    }
}

/// The class of each suspect, or `None` for a `reify` whose class the JVM has yet to make.
#[derive(Default)]
pub struct Suspects {
    found: RefCell<Vec<(Contract, Option<Class>)>>,
    met: RefCell<FxHashSet<Class>>,
    /// Some known data has metadata, which its value does not show. No model reads that, but a
    /// protocol may.
    pub has_metadata: Cell<bool>,
}

impl Suspects {
    /// The classes of the objects that the analysis has met, besides the well-known ones.
    pub fn classes_met(&self) -> Vec<Class> {
        let mut classes = Vec::from_iter(self.met.borrow().iter().copied());
        classes.sort_unstable();
        classes
    }

    pub fn add(&self, sign: &str, class: Option<Class>) {
        let mut found = self.found.borrow_mut();
        for &contract in doubted_by(sign) {
            if !found.contains(&(contract, class)) {
                found.push((contract, class));
            }
        }
    }

    /// This only grows. It is zero for most bodies.
    pub fn count(&self) -> usize {
        self.found.borrow().len()
    }

    pub fn any(&self, contract: Contract, test: impl Fn(Option<Class>) -> bool) -> bool {
        let found = self.found.borrow();
        found.iter().any(|it| it.0 == contract && test(it.1))
    }

    pub fn doubts(&self, contract: Contract) -> bool {
        self.any(contract, |_| true)
    }
}

impl Classes<'_> {
    /// Notes that the body makes or holds an instance of this class.
    pub fn meet(&self, class: Class) {
        if !class.is_well_known() && self.suspects.met.borrow_mut().insert(class) {
            let methods = self.host.ask("own-methods", [Datum::Object(class.0)]);
            for method in methods.items() {
                self.suspects.add(method.text(), Some(class));
            }
        }
    }
}
