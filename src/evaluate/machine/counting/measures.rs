//! The pure functions that pass on what is known of a number or a length.

use super::{as_bag, bag, of_length, sum_with_constant, walked_item};
use crate::evaluate::host::Class;
use crate::evaluate::machine::{Limits, Machine};
use crate::evaluate::value::{Measure, Quantity, Value};

impl Machine<'_> {
    /// What a call gives, if that has a measure and needs no effect.
    pub(super) fn measure_call(&mut self, name: &str, arguments: &[Value]) -> Option<Value> {
        let number = |quantity: Quantity, unknown: Value| match quantity.name {
            Some(_) => unknown.measured(Some(Measure::Is(quantity))),
            None => Value::long(quantity.plus),
        };
        let long = || Value::some(&[Class::LONG]);
        let usual = |machine: &Self| {
            let outcome = machine.outcome_of(name, arguments);
            let [only] = outcome.values.into_inner().ok()?;
            only.is_unknown().then_some(only)
        };
        let many = |count: Quantity, item: Value| {
            let is_many = count.name.is_some() || count.plus > Limits::MOST_UNROLLED;
            is_many.then(|| of_length(&Value::many(Class::SEQ, item), Some(count)))
        };
        match (name, arguments) {
            ("first", [items]) => walked_item(items).cloned(),
            ("seq", [items]) if walked_item(items).is_some() => Some(items.clone()),
            ("seq", [items]) => matches!(items.measure()?, Measure::Rest(_)).then(|| items.clone()),
            ("empty?", [items]) if walked_item(items).is_some() => Some(Value::Bool(false)),
            ("empty?", [items]) => {
                matches!(items.measure()?, Measure::Rest(_)).then_some(Value::Bool(false))
            }
            ("vec", [items]) if as_bag(items).is_some() => {
                let (_, is_open, channel, length) = as_bag(items)?;
                Some(bag(Class::VECTOR, is_open, channel, length.clone()))
            }
            ("vec" | "reverse" | "sort" | "shuffle", [items]) if items.is_unknown() => {
                let length = self.length_of(items)?;
                Some(of_length(&usual(self)?, Some(length)))
            }
            ("count", [items]) if items.as_collection().is_none() => {
                // A length below 0 stands for 0, which a sum cannot say.
                let length = self
                    .length_of(items)
                    .filter(|it| it.plus >= 0 && !self.may_be_negative(*it))?;
                Some(match length.name {
                    Some(_) => number(length, Value::some_int()),
                    None => Value::Int(length.plus, Class::INTEGER),
                })
            }
            ("get" | "nth", [whole, lookup @ ..]) if !self.may_change(whole) => {
                let value = usual(self).filter(|it| it.measure().is_none())?;
                let lookup = [&[Value::keyword(name)], lookup].concat();
                Some(number(self.names.part(whole, &lookup)?, value))
            }
            ("range", [end]) => many(self.count_in(end)?, long()),
            ("range", [Value::Int(start, Class::LONG), end]) => many(
                self.offset(self.count_in(end)?, start.checked_neg()?)?,
                long(),
            ),
            ("repeat", [count, item]) if item.is_plain() => {
                many(self.count_in(count)?, item.clone())
            }
            _ => {
                let (own, more) = sum_with_constant(name, arguments)?;
                let quantity = self.count_in(own).filter(|it| it.name.is_some())?;
                Some(number(self.offset(quantity, more)?, usual(self)?))
            }
        }
    }
}
