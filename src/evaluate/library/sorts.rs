//! Decides whether an abstract payload is of a protocol's sorts.
//!
//! No predicate of the user's is run. Only classes, constants, sets, `s/like` and the pure
//! predicates of clojure.core give a sure answer.

use std::rc::Rc;

use super::World;
use crate::check::format::program::ProtocolId;
use crate::evaluate::host::{Class, Contract, Datum, Handle};
use crate::evaluate::value::{Aliases, Library, Shape, Split, Value};
use crate::protocol::SortId;

const MAX_OUTCOMES: usize = 1024;
const MAX_LEARNT: usize = 64;
const MAX_VARIANTS: usize = 16;

/// The test that a sort comes down to.
#[derive(Clone)]
pub enum Sort {
    Instance(Class),
    Equal(Value),
    Member(Value),
    Satisfies(Value),
    Map(Vec<(Value, Sort)>),
    Vector(Vec<Sort>),
    /// A sort, and one branch of a body that the payload decides. The host judges the branch.
    Branch(Box<Sort>, Handle),
    /// The value of a formula, which reads bound payloads.
    EqualToBound(Datum),
    Undecided,
}

/// Each way that a match can come out, with what is then known of the value.
type Cases = Vec<(bool, Value)>;

fn either(value: &Value) -> Cases {
    Split::of(None, value).cases().collect()
}

/// The value with each of its first few unknown booleans tried both ways, since sorts for true and
/// for false leave no third case.
fn variants(value: &Value) -> Vec<Value> {
    if value.is_some_boolean() {
        return vec![Value::Bool(true), Value::Bool(false)];
    }
    let mut found = vec![value.clone()];
    let parts = value
        .shaped(|shape| shape.is_map() || shape.is_vector())
        .map(|it| &it.parts);
    for (index, part) in parts
        .into_iter()
        .flatten()
        .enumerate()
        .filter(|(_, it)| !it.is_exact())
    {
        let choices = variants(part);
        if choices.len() > 1 && found.len() * choices.len() <= MAX_VARIANTS {
            let pairs = found
                .iter()
                .flat_map(|whole| choices.iter().map(move |it| (whole, it)));
            found = pairs
                .map(|(whole, choice)| with_part(whole, index, choice.clone()))
                .collect();
        }
    }
    found
}

fn with_part(whole: &Value, index: usize, part: Value) -> Value {
    whole
        .as_collection()
        .expect("only a collection has parts to match")
        .with_part(index, part)
}

impl World<'_> {
    fn read_sort(&self, test: &Datum) -> Sort {
        let (first, parts) = (test.at(1), || test.at(1).items().iter());
        match test.at(0).text() {
            "instance-of" => Sort::Instance(Class(first.object())),
            "equal-to" => Sort::Equal(self.value(first)),
            "member-of" => Sort::Member(self.value(first)),
            "satisfies" => Sort::Satisfies(self.value(first)),
            "map-with" => Sort::Map(
                parts()
                    .map(|it| (self.value(it.at(0)), self.read_sort(it.at(1))))
                    .collect(),
            ),
            "vector-of" => Sort::Vector(parts().map(|part| self.read_sort(part)).collect()),
            "branch" => Sort::Branch(Box::new(self.read_sort(first)), test.at(2).object()),
            "equal-to-bound" => Sort::EqualToBound(first.clone()),
            _ => Sort::Undecided,
        }
    }

    fn cases(&self, sort: &Sort, value: &Value) -> Cases {
        match sort {
            Sort::Instance(class) => self
                .classes
                .split_by_class(value, &[*class])
                .cases()
                .collect(),
            Sort::Equal(constant) => self.equal_to(constant, value).cases().collect(),
            Sort::Member(members) => self.member_cases(members, value),
            Sort::Satisfies(predicate) => self.predicate_cases(predicate, value),
            Sort::Map(_) | Sort::Vector(_) if value.is_boxed_collection() => either(value),
            Sort::Map(sorts) if sorts.iter().all(|(key, _)| key.is_constant()) => {
                self.map_cases(sorts, value)
            }
            Sort::Vector(sorts) => self.vector_cases(sorts, value),
            Sort::Branch(sort, branch) => self.branch_cases(sort, *branch, value),
            Sort::Map(_) | Sort::EqualToBound(_) | Sort::Undecided => either(value),
        }
    }

    fn branch_cases(&self, sort: &Sort, branch: Handle, value: &Value) -> Cases {
        let mut cases = Vec::new();
        for (matches, known) in self.cases(sort, value) {
            let ask = || (self.host).ask("branch", [Datum::Object(branch), self.describe(&known)]);
            match matches.then(ask) {
                Some(Datum::Nil) => cases.extend(either(&known)),
                answer => cases.push((answer.is_some_and(|it| it.is_truthy()), known)),
            }
        }
        cases
    }

    fn equal_to(&self, constant: &Value, value: &Value) -> Split {
        self.classes
            .split_by_equality(value, constant, &Aliases::new(true))
    }

    fn member_cases(&self, members: &Value, value: &Value) -> Cases {
        let Some(set) = members
            .shaped(|shape| shape == Shape::Set)
            .filter(|_| members.is_constant())
        else {
            return either(value);
        };
        let (mut cases, mut rest) = (Vec::new(), Some(value.clone()));
        for member in set.keys() {
            let Some(value) = &rest else { break };
            let split = self.equal_to(member, value);
            cases.extend(split.yes.map(|known| (true, known)));
            rest = split.no;
        }
        cases.extend(rest.map(|known| (false, known)));
        cases
    }

    fn predicate_cases(&self, predicate: &Value, value: &Value) -> Cases {
        let Some(name) = predicate
            .name_in(Library::Core)
            .filter(|name| self.is_pure(name))
        else {
            return either(value);
        };
        let outcome = self.call_pure(name, std::slice::from_ref(value), &Aliases::new(true));
        match outcome.test {
            Some((_, split)) => split.cases().collect(),
            None if outcome.throws.is_some() => vec![(false, value.clone())],
            None if outcome.ran => {
                let answers = outcome
                    .values
                    .iter()
                    .flat_map(|it| it.split_by_truth().cases());
                answers.map(|(answer, _)| (answer, value.clone())).collect()
            }
            None => either(value),
        }
    }

    /// Matches one more part in each case that has matched so far. `part` is `None` if it is
    /// missing.
    fn and_part(
        &self,
        so_far: Cases,
        sort: &Sort,
        part: impl Fn(&Value) -> Option<Value>,
        with: impl Fn(&Value, Value) -> Value,
    ) -> Cases {
        let mut cases = Vec::new();
        // The cases can multiply at each part, so with many of them no more is learnt of the value.
        let learns = so_far.len() <= MAX_LEARNT;
        for (matches, whole) in so_far {
            match part(&whole).filter(|_| matches) {
                Some(part) => {
                    let mut inner = self.cases(sort, &part);
                    if !learns {
                        let answers = [true, false].into_iter();
                        let possible = answers.filter(|&it| inner.iter().any(|case| case.0 == it));
                        inner = possible.map(|answer| (answer, part.clone())).collect();
                    }
                    cases.extend(
                        inner
                            .into_iter()
                            .map(|(answer, known)| (answer, with(&whole, known))),
                    );
                }
                None => cases.push((false, whole)),
            }
        }
        cases
    }

    fn map_cases(&self, sorts: &[(Value, Sort)], value: &Value) -> Cases {
        if let Some(map) = value.shaped(Shape::is_map) {
            return sorts
                .iter()
                .fold(vec![(true, value.clone())], |so_far, (key, sort)| {
                    let at = map.position(key).map(|at| at + 1);
                    let with = |whole: &Value, part| with_part(whole, at.unwrap_or_default(), part);
                    self.and_part(so_far, sort, |whole| Some(whole.parts()[at?].clone()), with)
                });
        }
        let as_map = self.classes.split_by_class(value, &[Class::MAP]);
        let (Some(unknown), Some(start)) = (value.as_unknown(), as_map.yes) else {
            return vec![(false, value.clone())];
        };
        let mut cases = sorts
            .iter()
            .fold(vec![(true, start)], |so_far, (key, sort)| {
                let entry =
                    |_: &Value| Some(unknown.entry(key).cloned().unwrap_or_else(Value::anything));
                self.and_part(so_far, sort, entry, |whole, part| {
                    let mut whole = whole.blurred();
                    whole.set_entry(key, part);
                    whole.into()
                })
            });
        if as_map.no.is_some() || sorts.iter().any(|(key, _)| unknown.entry(key).is_none()) {
            cases.retain(|(matches, _)| *matches);
            cases.push((false, value.clone()));
        }
        cases
    }

    fn vector_cases(&self, sorts: &[Sort], value: &Value) -> Cases {
        let refused = vec![(false, value.clone())];
        match value {
            Value::Collection(known) if known.shape.is_vector() && known.count() == sorts.len() => {
                sorts
                    .iter()
                    .enumerate()
                    .fold(vec![(true, value.clone())], |so_far, (at, sort)| {
                        let with = |whole: &Value, part| with_part(whole, at, part);
                        self.and_part(so_far, sort, |whole| Some(whole.parts()[at].clone()), with)
                    })
            }
            Value::Unknown(unknown) if self.classes.may_be(value, Class::VECTOR) => {
                if self.classes.suspects.doubts(Contract::Vectors) {
                    return either(value);
                }
                // A known vector has an exact class, so there is a case for each that may match.
                let entry = (sorts.len() == 2).then_some(Shape::Entry);
                let cases = [Shape::Vector, Shape::Subvector]
                    .into_iter()
                    .chain(entry)
                    .flat_map(|shape| {
                        let items = vec![unknown.item(); sorts.len()];
                        self.vector_cases(sorts, &Value::collection(shape, items))
                    });
                refused
                    .into_iter()
                    .chain(cases.filter(|case| case.0))
                    .collect()
            }
            _ => refused,
        }
    }

    fn ways(
        &self,
        sorts: &[(SortId, Rc<Sort>)],
        value: &Value,
    ) -> Option<Vec<(Vec<SortId>, Value)>> {
        let mut ways = vec![(Vec::new(), value.clone())];
        for (id, sort) in sorts {
            let mut wider = Vec::new();
            for (matching, value) in &ways {
                for (matches, known) in self.cases(sort, value) {
                    wider.push((
                        matching
                            .iter()
                            .copied()
                            .chain(matches.then_some(*id))
                            .collect(),
                        known,
                    ));
                }
                if wider.len() > MAX_OUTCOMES {
                    return None;
                }
            }
            ways = wider;
        }
        Some(ways)
    }

    fn sort(&self, protocol: ProtocolId, id: SortId) -> Rc<Sort> {
        self.sorts.get_or((protocol, id), |_| {
            Rc::new(self.read_sort(&self.host.ask("sort", [protocol.into(), id.0.into()])))
        })
    }

    /// The sort once its formulas have been worked out for these bound payloads.
    fn with_bound(&self, sort: &Sort, bound: &[Value]) -> Sort {
        let inner = |sort| self.with_bound(sort, bound);
        match sort {
            Sort::EqualToBound(formula) => match self.work_out(formula, bound) {
                (value, false) if value.is_exact() => Sort::Equal(value),
                _ => Sort::Undecided,
            },
            Sort::Map(parts) => Sort::Map(
                parts
                    .iter()
                    .map(|(key, it)| (key.clone(), inner(it)))
                    .collect(),
            ),
            Sort::Vector(parts) => Sort::Vector(parts.iter().map(inner).collect()),
            _ => sort.clone(),
        }
    }

    /// Each way that a payload can match one sort, which reads these bound payloads.
    pub fn match_sort(
        &self,
        payload: &Value,
        sort: (ProtocolId, SortId),
        bound: &[Value],
    ) -> Cases {
        let sort = self.with_bound(&self.sort(sort.0, sort.1), bound);
        let cases = self.cases(&sort, payload);
        let distinct: indexmap::IndexSet<_, rustc_hash::FxBuildHasher> = match cases.len() {
            1 => cases.into_iter().collect(),
            _ => variants(payload)
                .iter()
                .flat_map(|it| self.cases(&sort, it))
                .collect(),
        };
        distinct.into_iter().collect()
    }

    /// Each way that a payload can match the sorts: those that it has, and what is then known of
    /// it. Gives `None` if there are too many.
    pub fn match_sorts(
        &self,
        payload: &Value,
        protocol: ProtocolId,
        ids: &[SortId],
    ) -> Option<Vec<(Vec<SortId>, Value)>> {
        let sorts: Vec<_> = ids
            .iter()
            .map(|&id| (id, self.sort(protocol, id)))
            .collect();
        let mut ways = self.ways(&sorts, payload)?;
        if ways.len() > 1 {
            let each: Option<Vec<_>> = variants(payload)
                .iter()
                .map(|it| self.ways(&sorts, it))
                .collect();
            ways = each?.concat();
        }
        let settle = |(matching, known): (Vec<_>, _)| match matching.is_empty() {
            true => (matching, payload.clone()),
            false => (matching, known),
        };
        let distinct: indexmap::IndexSet<_, rustc_hash::FxBuildHasher> =
            ways.into_iter().map(settle).collect();
        Some(distinct.into_iter().collect())
    }
}
