//! Tests of the checker, on programs in its JSON format.

mod counting;
mod findings;
mod generate;
mod input;
mod naive;
mod plan;
mod properties;
mod reduction;
mod shutdown;
mod support;
