//! Protocols and monitors, driven through the JSON format.

mod barriers;
mod bind;
mod documents;
mod generate;
mod languages;
mod scale;
mod services;
mod support;
mod walks;
