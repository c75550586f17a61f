//! Finds and lowers the models in `models/`. Each is a name and the tail of a `fn` form, in the
//! language that `code/reader.rs` reads.

use std::sync::LazyLock;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::World;
use crate::evaluate::code::{Op, Unit, read_all};
use crate::evaluate::value::{Library, Value};

/// The text of each model, by its library and its name.
type Texts<'a> = IndexMap<(Library, &'a str), &'a str, FxBuildHasher>;

/// A definition starts with a bracket in the first column, and runs to the next one.
static MODELS: LazyLock<Texts> = LazyLock::new(|| {
    let files = [
        include_str!("models/core.clj"),
        include_str!("models/lazy.clj"),
        include_str!("models/async.clj"),
        include_str!("models/transducers.clj"),
        include_str!("models/hubs.clj"),
        include_str!("models/counting.clj"),
        include_str!("models/deprecated.clj"),
        include_str!("models/caller.clj"),
        include_str!("models/objects.clj"),
        include_str!("models/waits.clj"),
    ];
    let definitions = files.into_iter().flat_map(|file| file.split("\n(").skip(1));
    definitions.map(read).collect()
});

fn read(definition: &str) -> ((Library, &str), &str) {
    let (name, text) = definition
        .split_once(char::is_whitespace)
        .expect("a model has a body");
    let key = match name.split_once('/') {
        Some(("a", name)) => (Library::EntenteAsync, name),
        Some((_, name)) => (Library::Model, name),
        None => (Library::Core, name),
    };
    (key, text)
}

fn find(library: Library, name: &str) -> Option<usize> {
    let models: &Texts = &MODELS;
    models.get_index_of(&(library, name))
}

pub fn model_names(library: Library) -> impl Iterator<Item = &'static str> {
    let own = MODELS.keys().filter(move |key| key.0 == library);
    own.map(|key| key.1)
}

impl World<'_> {
    pub fn has_model(library: Library, name: &str) -> bool {
        find(library, name).is_some()
    }

    /// The closure of a model, if there is one of this name.
    pub fn model(&self, library: Library, name: &str) -> Option<Value> {
        Some(self.models.get_or(find(library, name)?, |&index| {
            let group = self.code.model(&self.classes, index, || {
                let unit = Unit {
                    model: Some(name.to_owned()),
                    ..Unit::default()
                };
                (unit, read_all(&format!("(fn {}", MODELS[index])).remove(0))
            });
            Value::closure(group, 0, vec![])
        }))
    }

    /// The closure that the first function inside a model is, when it has captured these values.
    fn first_closure(&self, library: Library, model: &str, captured: Vec<Value>) -> Value {
        let mut groups = Vec::new();
        if let Some(Value::Closure(outer)) = self.model(library, model) {
            self.code.each_instruction(outer.group, &mut |_, here| {
                if let Op::Closure(group) = here.op {
                    groups.push(group);
                }
            });
        }
        Value::closure(groups[0], 0, captured)
    }

    /// What `(comp f g)` gives, or a transducer such as `(map f)`.
    pub(super) fn made_by(&self, model: &str, arguments: Vec<Value>) -> Value {
        let closure = self.first_closure(Library::Core, model, arguments);
        if model == "comp" {
            closure
        } else {
            self.first_closure(Library::Model, "transducer", vec![closure])
        }
    }

    /// Gives `None` unless the transducer is made only of clojure.core's that keep no state, never
    /// stop early and add nothing at the end. Else it tells whether an input may give many outputs.
    pub fn transducer_expands(&self, transducer: &Value) -> Option<bool> {
        let made_by = |model, value| self.code.is_made_by(model, value);
        if transducer.name_in(Library::Core) == Some("identity") {
            Some(false)
        } else if transducer.name_in(Library::Core) == Some("cat") {
            Some(true)
        } else if made_by("transducer", transducer) {
            Some(
                transducer
                    .parts()
                    .iter()
                    .any(|step| made_by("mapcat", step)),
            )
        } else if made_by("comp", transducer) && !transducer.parts().is_empty() {
            let mut parts = transducer.parts().iter();
            parts.try_fold(false, |expands, part| {
                Some(expands | self.transducer_expands(part)?)
            })
        } else {
            None
        }
    }
}
