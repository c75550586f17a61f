//! The pure functions: when each can really run, and what it gives when it cannot.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::evaluate::host::Class;
use crate::evaluate::value::Value;

/// What a function needs of an argument in order to really run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Scalar,
    Constant,
    /// A value on which `=` is decided.
    Exact,
    /// A known scalar or collection, whatever its parts.
    Collection,
    /// The same, and the order of its items matters.
    Ordered,
    /// It never runs, because it has an effect or its result may differ at run time.
    Never,
}

#[derive(Clone, Copy)]
pub enum Gives {
    Some(&'static [Class]),
    Anything,
    Nil,
    /// A Long from fixed integers, a Double if there is one, and else a Number.
    Arithmetic,
    /// The same, with 1 as a further argument.
    Step,
    /// The same, but fixed integers may give a ratio or a big integer.
    Promoted,
    Magnitude,
    /// One of its arguments.
    Extreme,
    /// A seq if it has this many arguments, and with fewer a transducer.
    SeqFrom(usize),
}

pub struct Pure {
    /// The last one stands for all further arguments.
    pub needs: &'static [Need],
    pub gives: Gives,
    /// The result may hold an argument, so a channel in one is lost unless the function runs.
    pub keeps_arguments: bool,
}

impl Pure {
    pub fn need(&self, index: usize) -> Need {
        self.needs[index.min(self.needs.len() - 1)]
    }
}

const BOOLEAN: Gives = Gives::Some(&[Class::FALSE, Class::BOOLEAN]);
const INT: Gives = Gives::Some(&[Class::INTEGER, Class::LONG]);
const DOUBLE: Gives = Gives::Some(&[Class::DOUBLE]);
const STRING: Gives = Gives::Some(&[Class::STRING]);
const STRING_OR_NIL: Gives = Gives::Some(&[Class::STRING, Class::NIL]);
const MAP: Gives = Gives::Some(&[Class::MAP]);
const SEQ: Gives = Gives::Some(&[Class::SEQ]);
const SEQ_OR_NIL: Gives = Gives::Some(&[Class::SEQ, Class::NIL]);
const VECTOR: Gives = Gives::Some(&[Class::VECTOR]);

struct Row {
    names: &'static str,
    needs: &'static [Need],
    gives: Gives,
}

use Gives::{Anything, Some as Instance};
use Need::{Collection, Constant, Exact, Never, Nothing, Ordered, Scalar};

/// The functions whose result holds nothing of their arguments.
#[rustfmt::skip]
const MEASURING: &[Row] = &[
    Row { names: "+ - * quot rem mod unchecked-add unchecked-subtract unchecked-multiply",
          needs: &[Constant], gives: Gives::Arithmetic },
    Row { names: "inc dec unchecked-inc unchecked-dec", needs: &[Constant], gives: Gives::Step },
    Row { names: "/ +' -' *' inc' dec' num", needs: &[Constant], gives: Gives::Promoted },
    Row { names: "abs", needs: &[Constant], gives: Gives::Magnitude },
    Row { names: "long bit-and bit-or bit-xor bit-shift-left bit-shift-right",
          needs: &[Constant], gives: Instance(&[Class::LONG]) },
    Row { names: "int compare", needs: &[Constant], gives: INT },
    Row { names: "double", needs: &[Constant], gives: DOUBLE },
    Row { names: "float", needs: &[Constant], gives: Instance(&[Class::FLOAT, Class::DOUBLE]) },
    Row { names: "char", needs: &[Constant], gives: Instance(&[Class::CHARACTER]) },
    Row { names: "< > <= >= == zero? pos? neg? even? odd? pos-int? neg-int? nat-int? \
                  qualified-keyword? simple-keyword? ident? rational?",
          needs: &[Constant], gives: BOOLEAN },
    Row { names: "range", needs: &[Constant], gives: SEQ },
    Row { names: "str subs name", needs: &[Scalar], gives: STRING },
    Row { names: "namespace", needs: &[Scalar], gives: STRING_OR_NIL },
    Row { names: "keyword", needs: &[Scalar], gives: Instance(&[Class::KEYWORD, Class::NIL]) },
    Row { names: "symbol", needs: &[Scalar], gives: Instance(&[Class::SYMBOL]) },
    Row { names: "parse-long", needs: &[Scalar], gives: Instance(&[Class::LONG, Class::NIL]) },
    Row { names: "count", needs: &[Collection], gives: INT },
    Row { names: "empty?", needs: &[Collection], gives: BOOLEAN },
    Row { names: "contains?", needs: &[Collection, Exact], gives: BOOLEAN },
    Row { names: "distinct?", needs: &[Exact], gives: BOOLEAN },
    Row { names: "format pr-str prn-str print-str println-str", needs: &[Never], gives: STRING },
    Row { names: "print println prn printf newline flush", needs: &[Never], gives: Gives::Nil },
    Row { names: "hash rand-int", needs: &[Never], gives: INT },
    Row { names: "rand", needs: &[Never], gives: DOUBLE },
    Row { names: "random-uuid", needs: &[Never], gives: Instance(&[Class::UUID]) },
    Row { names: "class", needs: &[Never], gives: Instance(&[Class::CLASS, Class::NIL]) },
    Row { names: "ex-message", needs: &[Never], gives: STRING_OR_NIL },
    Row { names: "ex-data ex-cause meta type", needs: &[Never], gives: Anything },
];

/// The functions whose result may hold an argument, or a part of one.
#[rustfmt::skip]
const KEEPING: &[Row] = &[
    Row { names: "min max", needs: &[Constant], gives: Gives::Extreme },
    Row { names: "identity list vector", needs: &[Nothing], gives: Anything },
    Row { names: "hash-map array-map", needs: &[Nothing], gives: MAP },
    Row { names: "hash-set set", needs: &[Exact], gives: Instance(&[Class::SET]) },
    Row { names: "sort", needs: &[Exact], gives: SEQ },
    Row { names: "frequencies", needs: &[Exact], gives: MAP },
    Row { names: "flatten", needs: &[Constant], gives: SEQ },
    Row { names: "distinct", needs: &[Constant], gives: Gives::SeqFrom(1) },
    Row { names: "repeat", needs: &[Constant, Nothing], gives: SEQ },
    Row { names: "get nth", needs: &[Collection, Exact, Nothing], gives: Anything },
    Row { names: "dissoc disj find", needs: &[Collection, Exact], gives: Anything },
    Row { names: "select-keys", needs: &[Collection, Exact], gives: MAP },
    Row { names: "conj assoc", needs: &[Collection, Nothing], gives: Anything },
    Row { names: "peek pop not-empty empty merge key val", needs: &[Collection], gives: Anything },
    Row { names: "subvec", needs: &[Collection, Constant], gives: VECTOR },
    Row { names: "into", needs: &[Collection, Ordered], gives: Anything },
    Row { names: "first second last ffirst fnext", needs: &[Ordered], gives: Anything },
    Row { names: "seq next nnext butlast keys vals", needs: &[Ordered], gives: SEQ_OR_NIL },
    Row { names: "rest reverse concat interleave", needs: &[Ordered], gives: SEQ },
    Row { names: "vec", needs: &[Ordered], gives: VECTOR },
    Row { names: "zipmap", needs: &[Ordered], gives: MAP },
    Row { names: "nthnext nthrest", needs: &[Ordered, Constant], gives: Anything },
    Row { names: "cons", needs: &[Nothing, Ordered], gives: SEQ },
    Row { names: "take-last", needs: &[Constant, Ordered], gives: SEQ_OR_NIL },
    Row { names: "split-at", needs: &[Constant, Ordered], gives: VECTOR },
    Row { names: "drop-last partition", needs: &[Constant, Ordered], gives: SEQ },
    Row { names: "take drop partition-all", needs: &[Constant, Ordered], gives: Gives::SeqFrom(2) },
    Row { names: "ex-info", needs: &[Never], gives: Instance(&[Class::EXCEPTION_INFO]) },
    Row { names: "atom", needs: &[Never], gives: Instance(&[Class::ATOM]) },
    Row { names: "volatile!", needs: &[Never], gives: Instance(&[Class::VOLATILE]) },
    Row { names: "cycle", needs: &[Never], gives: SEQ },
    Row { names: "shuffle", needs: &[Never], gives: VECTOR },
    Row { names: "swap! reset! swap-vals! reset-vals! compare-and-set! vreset! rand-nth with-meta",
          needs: &[Never], gives: Anything },
];

pub static PURE: LazyLock<FxHashMap<&str, Pure>> = LazyLock::new(|| {
    let rows = MEASURING
        .iter()
        .map(|row| (row, false))
        .chain(KEEPING.iter().map(|row| (row, true)));
    let entries = rows.flat_map(
        |(
            &Row {
                names,
                needs,
                gives,
            },
            keeps_arguments,
        )| {
            names.split_whitespace().map(move |name| {
                (
                    name,
                    Pure {
                        needs,
                        gives,
                        keeps_arguments,
                    },
                )
            })
        },
    );
    entries.collect()
});

/// The tests that tell something about their argument, apart from those that only ask its class.
pub const TESTS: &[&str] = &[
    "=",
    "not=",
    "identical?",
    "instance?",
    "nil?",
    "some?",
    "not",
    "boolean",
    "true?",
    "false?",
    "any?",
];

/// The functions of clojure.core for which the machine has a rule.
pub const RULES: &[&str] = &["apply", "deref", "reduced"];

/// Those that are followed only with no protocol, by the models of waits and vars.
pub const WAITS: &[&str] = &[
    "alter-var-root",
    "deliver",
    "force",
    "future-call",
    "promise",
    "realized?",
    "var-get",
];

const TO_STRING: &[&str] = &[
    "capitalize",
    "join",
    "lower-case",
    "replace",
    "replace-first",
    "reverse",
    "trim",
    "triml",
    "trimr",
    "upper-case",
];
const TO_BOOLEAN: &[&str] = &["blank?", "ends-with?", "includes?", "starts-with?"];
const TO_STRINGS: &[&str] = &["split", "split-lines"];

pub fn string_functions() -> Vec<&'static str> {
    [TO_STRING, TO_BOOLEAN, TO_STRINGS].concat()
}

/// What a function of clojure.string gives.
pub fn string_result(name: &str) -> Option<Value> {
    let string = || Value::some(&[Class::STRING]);
    if TO_BOOLEAN.contains(&name) {
        Some(Value::some_boolean())
    } else if TO_STRINGS.contains(&name) {
        Some(Value::many(Class::VECTOR, string()))
    } else {
        TO_STRING.contains(&name).then(string)
    }
}
