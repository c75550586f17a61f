//! Replays the fuzzers' seeds, and the inputs on which they once failed.

#[path = "../../fuzz/drive.rs"]
mod drive;

use std::fs;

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
