//! Replays the fuzzers' seeds, and the inputs on which they once failed.

#[path = "../../fuzz/drive.rs"]
mod drive;

use std::fs;

use entente::Error;
use entente::monitor::{Monitor, Verdicts};
use entente::protocol::{Action, Halt, Kind, Protocol};

/// A seed must be accepted, or the fuzzer would start from nothing. A past crash may be refused.
fn replay(target: &str, drive: fn(&[u8]) -> Option<()>) {
    for entry in fs::read_dir(format!("fuzz/seeds/{target}")).unwrap() {
        let path = entry.unwrap().path();
        println!("{}", path.display());
        let is_crash = path
            .file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("crash-");
        assert!(drive(&fs::read(&path).unwrap()).is_some() || is_crash);
    }
}

#[test]
fn aldebaran() {
    replay("aldebaran", drive::aldebaran);
}

#[test]
fn protocol() {
    replay("protocol", drive::protocol);
}

#[test]
fn lint() {
    replay("lint", drive::lint);
}

#[test]
fn program() {
    replay("program", drive::program);
}

#[test]
fn residual() {
    replay("residual", drive::residual);
}

#[test]
fn schedule() {
    replay("schedule", drive::schedule);
}

#[test]
fn bytecode() {
    replay("bytecode", drive::bytecode);
}

#[test]
fn a_protocol_that_doubles_with_each_step_meets_a_limit() {
    let document = include_bytes!("../../fuzz/seeds/protocol/crash-doubling.json");
    let protocol = Protocol::from_json(document).unwrap();
    let [from, to] = ["a", "b"].map(|name| protocol.role(name).unwrap());
    let kind = Kind::Sync;
    let (known, matching) = (u64::MAX, u64::MAX);
    let mut monitor = Monitor::new(protocol);
    let step = |_| {
        monitor
            .step(Action { kind, from, to }, Verdicts { known, matching })
            .err()
    };
    assert!(matches!(
        (0..25).find_map(step),
        Some(Halt::Failed(Error::Limit(_)))
    ));
}
