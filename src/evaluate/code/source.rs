//! Reads the forms that `FormWriter.java` writes. That class describes the format.

use super::form::{Form, Kind, Meaning, Meta, Name, Var};
use crate::evaluate::host::Datum;
use crate::evaluate::value::Value;

const LEAF: i64 = -1;
const LIST: i64 = -2;
const VECTOR: i64 = -3;
const SET: i64 = -4;
const MAP: i64 = -5;

const HAS_TAG: i64 = 1;
const ADAPTS: i64 = 2;
const HAS_OTHER: i64 = 4;
const HAS_POSITION: i64 = 8;

struct Reader<'a> {
    /// A leaf with no metadata is the same form wherever it stands.
    literals: Vec<Form>,
    symbols: Vec<Form>,
    tags: &'a [Datum],
    numbers: std::slice::Iter<'a, i64>,
}

fn meaning(meaning: &Datum, literals: &[Value]) -> Meaning {
    let literal = |index: &Datum| literals[index.int() as usize].clone();
    let class = || (literal(meaning.at(1)).as_class()).expect("a symbol names a class");
    match meaning.at(0).text() {
        "class" => Meaning::Class(class()),
        "constructor" => Meaning::Constructor(class()),
        "member" => Meaning::Member(class(), meaning.at(2).text().into()),
        kind => Meaning::Var(Var {
            is_macro: kind == "macro",
            name: Name::new(meaning.at(1).text(), meaning.at(2).text()),
            tag: meaning.at(3).some().map(|tag| tag.text().into()),
            inlined: meaning.at(4).some().map(literal),
        }),
    }
}

pub fn read_source(literals: &[Value], symbols: &Datum, tags: &Datum, form: &Datum) -> Form {
    let symbol = |entry: &Datum| match entry {
        Datum::Text(text) => Form::symbol(text, Meaning::Nothing),
        _ => Form::symbol(entry.at(0).text(), meaning(entry.at(1), literals)),
    };
    Reader {
        literals: literals.iter().cloned().map(Form::constant).collect(),
        symbols: symbols.items().iter().map(symbol).collect(),
        tags: tags.items(),
        numbers: form.numbers().iter(),
    }
    .form()
}

impl Reader<'_> {
    fn number(&mut self) -> i64 {
        *self.numbers.next().expect("the form is whole")
    }

    fn leaf(&self, number: i64) -> &Form {
        &[&self.literals, &self.symbols][number as usize % 2][number as usize / 2]
    }

    fn parts(&mut self) -> Vec<Form> {
        (0..self.number()).map(|_| self.form()).collect()
    }

    fn meta(&mut self) -> Meta {
        let flags = self.number();
        let mut position = || {
            (flags & HAS_POSITION != 0)
                .then(|| self.number())?
                .try_into()
                .ok()
        };
        let (line, column) = (position(), position());
        let tag = (flags & HAS_TAG != 0).then(|| self.number());
        Meta {
            line,
            column,
            tag: tag.map(|index| self.tags[index as usize].text().into()),
            adapts: flags & ADAPTS != 0,
            extra: (flags & HAS_OTHER != 0).then(|| self.form()),
        }
    }

    fn form(&mut self) -> Form {
        let first = self.number();
        if first >= 0 {
            return self.leaf(first).clone();
        }
        let meta = self.meta();
        let kind = match first {
            LEAF => {
                let number = self.number();
                self.leaf(number).kind().clone()
            }
            LIST => Kind::List(self.parts()),
            VECTOR => Kind::Vector(self.parts()),
            SET => Kind::Set(self.parts()),
            MAP => Kind::Map(self.parts()),
            _ => Datum::Int(first).unexpected("a form"),
        };
        Form::with_meta(kind, meta)
    }
}
