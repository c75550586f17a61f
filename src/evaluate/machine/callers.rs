//! The stack of frames that wait for a call to return.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use super::state::Frame;
use crate::evaluate::code::Handlers;
use crate::evaluate::value::{Shared, Traits};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Caller {
    One(Frame),
    /// These frames in any order and number, which is how a deep recursion is kept finite.
    Repeated(Vec<Frame>),
}

/// A stack of callers. States share its lower part.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Callers(Option<Shared<Waiting>>);

struct Waiting {
    caller: Caller,
    below: Callers,
    depth: usize,
    handlers: Handlers,
    /// Stacks that have been found equal get the same number, so no two are walked twice.
    class: Cell<u64>,
}

static NEXT_CLASS: AtomicU64 = AtomicU64::new(0);

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        let (own, others) = (self.class.get(), other.class.get());
        let is_equal = own == others || (self.below == other.below && self.caller == other.caller);
        if is_equal {
            self.class.set(own.min(others));
            other.class.set(own.min(others));
        }
        is_equal
    }
}

impl Eq for Waiting {}

impl Hash for Waiting {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.caller, &self.below).hash(state);
    }
}

impl Caller {
    pub fn frames(&self) -> &[Frame] {
        match self {
            Self::One(frame) => std::slice::from_ref(frame),
            Self::Repeated(frames) => frames,
        }
    }

    pub fn is_repeated(&self) -> bool {
        matches!(self, Self::Repeated(_))
    }
}

impl Callers {
    pub fn depth(&self) -> usize {
        self.0.as_ref().map_or(0, |top| top.depth)
    }

    pub fn handlers(&self) -> Handlers {
        self.0
            .as_ref()
            .map_or(Handlers::empty(), |top| top.handlers)
    }

    pub fn push(self, caller: Caller) -> Self {
        let own = caller
            .frames()
            .iter()
            .map(|frame| frame.instruction().handlers);
        let (depth, handlers) = (self.depth() + 1, own.fold(self.handlers(), Handlers::union));
        Self(Some(Shared::leaf(
            Waiting {
                caller,
                below: self,
                depth,
                handlers,
                class: Cell::new(NEXT_CLASS.fetch_add(1, Ordering::Relaxed)),
            },
            Traits::empty(),
        )))
    }

    pub fn split(&self) -> Option<(&Caller, &Self)> {
        self.0.as_ref().map(|top| (&top.caller, &top.below))
    }

    /// From the innermost outwards, each with those below it.
    pub fn levels(&self) -> impl Iterator<Item = (&Caller, &Self)> {
        std::iter::successors(self.split(), |(_, below)| below.split())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Caller> {
        self.levels().map(|(caller, _)| caller)
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.iter().flat_map(Caller::frames)
    }
}
