//! Protocols and monitors, driven through the JSON format.

mod backlogs;
mod barriers;
mod bind;
mod documents;
mod generate;
mod host;
mod languages;
mod scale;
mod services;
mod support;
mod walks;
