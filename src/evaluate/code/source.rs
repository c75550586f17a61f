//! Reads the forms that `FormWriter.java` writes. That class describes the format.

use super::form::{Form, Kind, Meaning, Meta, Name, Var};
use crate::evaluate::host::{Class, Datum};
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
const CONFUSES_GO: i64 = 16;
const GETS_NO_FUTURE: i64 = 32;

const NOTHING: i64 = 0;
const VAR: i64 = 1;
const MACRO: i64 = 2;
const TYPE: i64 = 3;
const CONSTRUCTOR: i64 = 4;
const MEMBER: i64 = 5;

struct Reader<'a> {
    /// A leaf with no metadata is the same form wherever it stands.
    literals: Vec<Form>,
    symbols: Vec<Form>,
    texts: &'a [Datum],
    numbers: std::slice::Iter<'a, i64>,
}

pub fn read_source(literals: &[Value], texts: &Datum, symbols: &Datum, form: &Datum) -> Form {
    let mut reader = Reader {
        literals: literals.iter().cloned().map(Form::constant).collect(),
        symbols: Vec::new(),
        texts: texts.items(),
        numbers: symbols.numbers().iter(),
    };
    while reader.numbers.len() > 0 {
        let symbol = Form::symbol(reader.text(), reader.meaning());
        reader.symbols.push(symbol);
    }
    reader.numbers = form.numbers().iter();
    reader.form()
}

impl<'a> Reader<'a> {
    fn number(&mut self) -> i64 {
        *self.numbers.next().expect("the form is whole")
    }

    /// A negative number stands for none.
    fn optional<T: TryFrom<i64>>(&mut self) -> Option<T> {
        self.number().try_into().ok()
    }

    fn text(&mut self) -> &'a str {
        self.texts[self.number() as usize].text()
    }

    fn literal(&mut self) -> Option<Value> {
        let at: usize = self.optional()?;
        self.literals[at].as_constant().cloned()
    }

    fn class(&mut self) -> Class {
        let class = self.literal().and_then(|literal| literal.as_class());
        class.expect("a symbol names a class")
    }

    fn meaning(&mut self) -> Meaning {
        match self.number() {
            NOTHING => Meaning::Nothing,
            TYPE => Meaning::Class(self.class()),
            CONSTRUCTOR => Meaning::Constructor(self.class()),
            MEMBER => Meaning::Member(self.class(), self.text().into()),
            kind @ (VAR | MACRO) => Meaning::Var(Var {
                is_macro: kind == MACRO,
                name: Name::new(self.text(), self.text()),
                tag: (self.optional()).map(|at: usize| self.texts[at].text().into()),
                inlined: self.literal(),
            }),
            other => Datum::Int(other).unexpected("the kind of a symbol"),
        }
    }

    fn leaf(&self, number: i64) -> &Form {
        &[&self.literals, &self.symbols][number as usize % 2][number as usize / 2]
    }

    fn parts(&mut self) -> Vec<Form> {
        (0..self.number()).map(|_| self.form()).collect()
    }

    fn meta(&mut self) -> Meta {
        let flags = self.number();
        let mut position = || (flags & HAS_POSITION != 0).then(|| self.optional())?;
        let (line, column) = (position(), position());
        Meta {
            line,
            column,
            tag: (flags & HAS_TAG != 0).then(|| self.text().into()),
            adapts: flags & ADAPTS != 0,
            confuses_go: flags & CONFUSES_GO != 0,
            gets_no_future: flags & GETS_NO_FUTURE != 0,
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
