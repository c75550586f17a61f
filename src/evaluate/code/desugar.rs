//! Syntactic rules on forms: what `lower` recognises, and the simpler forms that it lowers in place
//! of others.

use super::emit::Env;
use super::form::{Form, Kind, Meaning, Var};
use super::reader::{call, template};
use crate::evaluate::host::Class;
use crate::evaluate::value::{Library, Value};

/// True if the form has a parking operation of the go block around it.
pub fn parks(form: &Form) -> bool {
    match form
        .head()
        .map(|head| head.rsplit('/').next().unwrap_or(head))
    {
        Some("<!" | ">!" | "alts!") => true,
        Some("go" | "go-loop") => false,
        _ => form.parts().iter().any(parks),
    }
}

/// The function that `Class/.method` stands for. Every method that waits takes only its target, so
/// any other call may be unknown code.
pub fn method_value(method: &str) -> Form {
    template(
        "(fn* ([target] (. target %1)) ([target & more] (%2 target more)))",
        [
            &Form::symbol(method, Meaning::Nothing),
            &Form::constant(Value::something()),
        ],
    )
}

/// True if the form has a `recur` to the function or loop around it.
pub fn may_recur(form: &Form) -> bool {
    match form.head() {
        Some("recur") => true,
        Some("fn*" | "loop*" | "reify*") => false,
        _ => form.parts().iter().any(may_recur),
    }
}

pub fn always_recurs(form: &Form) -> bool {
    match (form.head(), form.parts()) {
        (Some("recur"), _) => true,
        (Some("do" | "let*"), [.., last]) => always_recurs(last),
        (Some("if"), [_, _, then, otherwise]) => always_recurs(then) && always_recurs(otherwise),
        _ => false,
    }
}

/// The roles in a form such as `(k ::p ::q)`.
pub fn roles(channel: &Form) -> Option<[Value; 2]> {
    let role = |index| {
        let names_role =
            |value: &&Value| value.is_keyword() || value.scalar_class() == Some(Class::STRING);
        channel
            .part(index)
            .as_constant()
            .filter(names_role)
            .cloned()
    };
    (channel.is_list() && channel.parts().len() == 3).then(|| Some([role(1)?, role(2)?]))?
}

/// Code that adds what a `for` yields to the vector `acc@`. No local of the user's has an `@` in
/// its name. `depth` keeps nested walks apart.
fn eager_clauses(clauses: &[Form], body: &Form, depth: usize) -> Form {
    let [item, collection, rest @ ..] = clauses else {
        return template("(clojure.core/conj acc@ %1)", [body]);
    };
    let modifier = |pair: &[Form]| Some(pair[0].as_constant()?.as_keyword()?.to_owned());
    let modifiers: Vec<_> = rest
        .chunks_exact(2)
        .map_while(|pair| Some((modifier(pair)?, &pair[1])))
        .collect();
    let items = Form::symbol(&format!("items{depth}@"), Meaning::Nothing);
    let again = |acc: &Form| {
        template(
            "(let [acc@ %2] (recur (clojure.core/next %1) acc@))",
            [&items, acc],
        )
    };
    let inner = eager_clauses(&rest[2 * modifiers.len()..], body, depth + 1);
    let modify = |then: Form, (name, argument): &(String, &Form)| match name.as_str() {
        "let" => template("(let %1 %2)", [argument, &then]),
        "while" => template("(if %1 %2 acc@)", [argument, &then]),
        _ => template(
            "(if %1 %2 %3)",
            [argument, &then, &again(&template("acc@", []))],
        ),
    };
    template(
        "(loop [%1 (clojure.core/seq %2) acc@ acc@]
           (if %1 (let [%3 (clojure.core/first %1)] %4) acc@))",
        [
            &items,
            collection,
            item,
            &modifiers.iter().rev().fold(again(&inner), modify),
        ],
    )
}

/// A `for` evaluates its first collection at once, and the rest when it is walked.
fn for_as_thunk(clauses: &Form, body: &Form) -> Form {
    let mut inner = vec![clauses.part(0), template("source@", [])];
    inner.extend_from_slice(clauses.parts_from(2));
    let filters = |pair: &[Form]| {
        let modifier = pair[0].as_constant().and_then(Value::as_keyword);
        matches!(modifier, Some("let" | "when"))
    };
    let text = match clauses.parts_from(2).chunks(2).all(filters) {
        true => "(m/chunkwise (fn [source@] (let [acc@ []] %2)) %1)",
        false => "(let [source@ %1] (m/lazy (fn [] (let [acc@ []] %2))))",
    };
    template(text, [&clauses.part(1), &eager_clauses(&inner, body, 0)])
}

/// The name of the function of clojure.core that a form calls, and how many arguments it has.
fn core_call(env: &Env, form: &Form) -> Option<(String, usize)> {
    match env.meaning(&form.part(0))?.function_name()? {
        (Library::Core, name) if form.is_list() => Some((name.to_owned(), form.parts().len() - 1)),
        _ => None,
    }
}

/// The ports of an `alts!`, if they come from a collection in an order that does not matter.
pub fn ports_in_any_order(env: &Env, alts: &Form) -> Option<Form> {
    let (ports, options) = (alts.part(1), alts.parts_from(2));
    let is_default = |key: &Form| key.as_constant().and_then(Value::as_keyword) == Some("default");
    let (name, count) = core_call(env, &ports)?;
    (matches!((name.as_str(), count), ("seq" | "vec" | "keys" | "vals", 1))
        && options.iter().step_by(2).all(is_default))
    .then(|| call("m/any-order", ports.parts()))
}

/// `with-redefs` gives a map literal from vars to values.
fn redefining(bindings: &Form, body: &Form) -> Option<Form> {
    let Kind::Map(parts) = bindings.kind() else {
        return None;
    };
    let every_other = |start| Form::vector(parts.iter().skip(start).step_by(2).cloned());
    let (vars, values) = (every_other(0), every_other(1));
    let names_vars = vars.parts().iter().all(|it| it.head() == Some("var"));
    names_vars.then(|| call("m/with-redefs", &[vars, values, body.clone()]))
}

fn is_local_of_doseq(name: &str) -> bool {
    let number = name.strip_prefix("seq_");
    number.is_some_and(|it| it.parse::<u64>().is_ok())
}

/// A form that means the same as this call and is easier to follow, if there is one.
pub fn simplify(env: &Env, form: &Form) -> Option<Form> {
    let (first, second) = (form.part(1), form.part(2));
    // Calling a var, or reading it through `deref`, does not change it. No local hides its name.
    let named = |var: &Form| {
        let Meaning::Var(var) = &var
            .parts()
            .get(1)
            .filter(|_| var.head() == Some("var"))?
            .as_symbol()?
            .meaning
        else {
            return None;
        };
        let (name, is_plain) = (var.name.clone(), !var.is_macro && var.inlined.is_none());
        let plain = Var {
            name,
            is_macro: false,
            tag: None,
            inlined: None,
        };
        is_plain.then(|| Form::symbol("var@", Meaning::Var(plain)))
    };
    if let Some(function) = named(&form.part(0)) {
        return Some(Form::list([&[function], form.parts_from(1)].concat()));
    }
    match form.head()? {
        // doseq asks this of a local of its own, only to pick the faster of two equal paths.
        "clojure.core/chunked-seq?" if first.text().is_some_and(is_local_of_doseq) => {
            return Some(Form::constant(Value::Bool(false)));
        }
        // Map destructuring of a seq of keyword arguments.
        "clojure.lang.PersistentArrayMap/createAsIfByAssoc"
            if first.head() == Some("clojure.core/to-array") =>
        {
            return Some(call("m/keyword-arguments", first.parts_from(1)));
        }
        _ => {}
    }
    let (name, count) = core_call(env, form)?;
    match (name.as_str(), count) {
        ("for", 2) if first.is_vector() => Some(for_as_thunk(&first, &second)),
        ("deref" | "var-get", 1) => named(&first),
        ("with-redefs-fn", 2) => redefining(&first, &second),
        ("take", 2) => {
            let (source, count) = core_call(env, &second)?;
            let arguments = [&[first], second.parts_from(1)].concat();
            match (source.as_str(), count) {
                ("repeatedly", 1) => Some(call("clojure.core/repeatedly", &arguments)),
                ("iterate", 2) => Some(call("m/take-iterated", &arguments)),
                _ => None,
            }
        }
        _ => None,
    }
}
