//! Reads the subset of Clojure that the models are written in, and expands its few macros.
//!
//! The models are read here and not by the host, so that checking a session that was compiled ahead
//! of time needs no macroexpander. There is no destructuring. `a/x` is entente.async's function,
//! `m/x` is a helper, and any other name that is not a local is clojure.core's. `%1` stands for a
//! form that the caller gives.

use super::form::{Form, Kind, Meaning};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Library, Value};

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let is_bracket = |c: char| "()[]{}".contains(c);
    let code = text
        .lines()
        .map(|line| line.split(';').next().unwrap_or_default());
    let pieces = code.flat_map(str::split_whitespace);
    let pieces = pieces.flat_map(move |word| word.split_inclusive(is_bracket));
    let apart = pieces.flat_map(move |piece| {
        let (name, bracket) = piece.split_at(piece.trim_end_matches(is_bracket).len());
        [name, bracket]
    });
    apart.filter(|token| !token.is_empty())
}

fn atom(token: &str, given: &[Form]) -> Form {
    let known = |library, name| Meaning::Function(Value::function(library, name));
    let value = match (token, token.parse()) {
        ("nil", _) => Value::Nil,
        ("true", _) => Value::Bool(true),
        ("false", _) => Value::Bool(false),
        (_, Ok(number)) => Value::long(number),
        _ if token.starts_with(':') => Value::keyword(&token[1..]),
        _ if token.starts_with('%') => {
            return given[token[1..].parse::<usize>().expect("% has a number") - 1].clone();
        }
        _ => {
            let meaning = match token.split_once('/') {
                Some(("a", name)) => known(Library::EntenteAsync, name),
                Some(("m", name)) => known(Library::Model, name),
                Some(("clojure.core", name)) => known(Library::Core, name),
                _ => {
                    Class::named(token).map_or_else(|| known(Library::Core, token), Meaning::Class)
                }
            };
            return Form::symbol(token, meaning);
        }
    };
    Form::constant(value)
}

/// Reads forms up to a closing bracket or the end.
fn read_items<'a>(tokens: &mut impl Iterator<Item = &'a str>, given: &[Form]) -> Vec<Form> {
    let mut items = Vec::new();
    while let Some(token) = tokens.next() {
        items.push(match token {
            ")" | "]" | "}" => break,
            "(" => expand(Form::list(read_items(tokens, given))),
            "[" => Form::vector(read_items(tokens, given)),
            "{" => Form::new(Kind::Map(read_items(tokens, given))),
            _ => atom(token, given),
        });
    }
    items
}

pub fn read_all(text: &str) -> Vec<Form> {
    read_items(&mut tokens(text), &[])
}

/// Reads one form, with the `given` forms in place of `%1`, `%2` and so on.
pub(super) fn template<const N: usize>(text: &str, given: [&Form; N]) -> Form {
    read_items(&mut tokens(text), &given.map(Form::clone)).remove(0)
}

/// The list of the symbol `head` and then `tail`.
pub(super) fn call(head: &str, tail: &[Form]) -> Form {
    Form::list([atom(head, &[])].into_iter().chain(tail.iter().cloned()))
}

/// Expands a macro whose parts have been expanded. No model uses the local `it#`.
fn expand(form: Form) -> Form {
    let (first, second) = (form.part(1), form.part(2));
    let from = |head, index| expand(call(head, form.parts_from(index)));
    let is_last = form.parts().len() <= 2;
    match form.head().unwrap_or_default() {
        "fn" => from("fn*", 1),
        "let" => from("let*", 1),
        "loop" => from("loop*", 1),
        "when" => template("(if %1 %2)", [&first, &from("do", 2)]),
        "when-not" => template("(if %1 nil %2)", [&first, &from("do", 2)]),
        "cond" | "and" | "or" if is_last => first,
        "cond" => template("(if %1 %2 %3)", [&first, &second, &from("cond", 3)]),
        "and" => template("(let [it# %1] (if it# %2 it#))", [&first, &from("and", 2)]),
        "or" => template("(let [it# %1] (if it# it# %2))", [&first, &from("or", 2)]),
        "when-some" => template("(if-some %1 %2)", [&first, &from("do", 2)]),
        "if-some" => template(
            "(let [%1 %2] (if (nil? %1) %4 %3))",
            [&first.part(0), &first.part(1), &second, &form.part(3)],
        ),
        _ => form,
    }
}
