//! Feeds any bytes to the entry points that read documents, and uses what they accept.
//!
//! The fuzz targets call these, and so does the test that replays their seeds and past crashes.
//! Bad input may be refused. A panic, an internal error or a broken invariant is a failure.
//! Each target gives `Some` if it accepted its input.

use std::sync::Arc;

use entente::bytecode::{Compiler, Redirects, is_cleanup, is_finally};
use entente::ffi::hosted::{
    self, Commit, Evaluator, Host, HostedMonitor, HostedProtocol, HostedService, Outcome, Payload,
};
use entente::lts::{aldebaran as text, bisimilar};
use entente::monitor::ResidualGraph;
use entente::protocol::{Action, Kind, RoleId, SortId};
use entente::schedule::{Schedule, Scheduler};
use entente::{Error, Result, json};
use serde_json::{Value, json};

const LINT: &[u8] = br#"{"version": 1, "max-states": 40, "in-flight": 2}"#;
const PROTOCOL: &[u8] = br#"{"version": 1, "protocol": {"op": "cat", "parts": [
    {"op": "star", "parts": [{"op": "alt", "parts": [
        {"op": "async", "from": "a", "to": "b", "sort": "Long"},
        {"op": "sync", "from": "b", "to": "a", "sort": "String"}]}]},
    {"op": "optional", "parts": [{"op": "close", "from": "a", "to": "b"}]}]}}"#;
const SLEEPS: &[u8] = br#"{"target": "Calls", "spared": [], "calls": [{"owner": "java/lang/Thread",
    "name": "sleep", "descriptor": "(J)V", "new_descriptor": "(J)V", "texts": []}]}"#;

/// Takes a call's arguments as its body, so that an input can supply bodies too.
struct Echo;

impl Host for Echo {
    type Value = u32;

    fn expand(&self, _: &str, args: &Value) -> Result<Option<Value>> {
        Ok(Some(args.clone()))
    }

    fn matches(&self, sort: SortId, value: u32, bound: &[u32]) -> Option<bool> {
        Some((sort.0 + value + bound.iter().sum::<u32>()) % 3 != 0)
    }

    fn keep(&self, value: u32) -> u32 {
        value
    }

    fn release(&self, _: u32) {}
}

fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(Error::Internal(cause)) = &result {
        panic!("{cause}");
    }
    result.ok()
}

fn fixed_protocol() -> Arc<HostedProtocol<Echo>> {
    Arc::new(HostedProtocol::from_json(PROTOCOL, Echo).unwrap())
}

/// Takes expected actions in turn with others. A refused step must change nothing.
fn walk(hosted: &HostedProtocol<Echo>, monitor: &HostedMonitor<Echo>) -> Option<()> {
    let protocol = hosted.protocol();
    let role = |name: &Option<String>| protocol.role(name.as_deref().unwrap_or("a")).unwrap();
    // An ambiguous protocol doubles its work with each step, until a limit that is seconds away.
    for turn in (0..16).take_while(|_| protocol.cache_bytes() < 200_000 && protocol.work() < 50_000)
    {
        accepted(monitor.accepting())?;
        let before = accepted(monitor.expected())?;
        let mut action = Action {
            kind: Kind::ALL[turn % 4],
            from: role(&None),
            to: RoleId(0),
        };
        if let Some(next) = before.get(turn * 7 % (before.len() + 1)) {
            let kind = Kind::ALL.into_iter().find(|kind| kind.name() == next.kind);
            action.kind = kind.unwrap_or(action.kind);
            (action.from, action.to) = (role(&next.sender), role(&next.receiver));
        }
        let value = json!({"id": turn, "at": [1, "x"]});
        let payload = match turn % 4 {
            0 => Payload::Json(&value, 1),
            _ => Payload::Value(turn as u32),
        };
        if accepted(monitor.step(action, payload))? != Outcome::Allowed {
            assert_eq!(accepted(monitor.expected())?, before);
        }
    }
    Some(())
}

impl Evaluator<u32> for Echo {
    fn evaluate(&self, _: SortId, value: Option<u32>, bound: &[u32]) -> Option<u64> {
        Some(value.map_or(bound.iter().sum(), |value| value % 2).into())
    }

    fn key_as_value(&self, key: u64) -> u32 {
        key as u32
    }
}

/// Tries each action between the first roles, with some keys, channels and times.
fn serve(hosted: Arc<HostedProtocol<Echo>>) -> Option<()> {
    let protocol = Arc::clone(hosted.protocol());
    let service = accepted(HostedService::new(hosted, Echo, 0))?;
    let (roles, mut ticket) = (protocol.role_count().min(2) as u32, 0);
    for turn in (0..256).take_while(|_| roles > 0 && protocol.work() < 50_000) {
        let (from, to) = (RoleId(turn / 4 % roles), RoleId(turn / 8 % roles));
        let kind = Kind::ALL[turn as usize % 4];
        let commit = Commit {
            action: Action { kind, from, to },
            value: kind.has_payload().then_some(turn / 32),
            channel: u64::from(turn / 16 % 2 * (turn / 32)),
            ticket,
            now: u64::from(turn) * 1_000_000,
        };
        ticket = accepted(service.step(commit))?.1;
        accepted(service.may_end())?;
    }
    accepted(service.keys()).map(drop)
}

fn exercise(hosted: HostedProtocol<Echo>) -> Option<()> {
    let hosted = Arc::new(hosted);
    if hosted.protocol().is_service() {
        return serve(hosted);
    }
    walk(&hosted, &HostedMonitor::new(Arc::clone(&hosted)))?;
    accepted(hosted.lint(LINT));
    Some(())
}

pub fn aldebaran(bytes: &[u8]) -> Option<()> {
    let input = accepted(json::text(bytes))?;
    let graph = accepted(text::read(input))?;
    let again = text::read(&text::write(&graph)).expect("what is written reads back");
    assert!(bisimilar(&graph, &again));
    exercise(HostedProtocol::new(accepted(text::protocol(input))?, Echo).unwrap())
}

pub fn protocol(bytes: &[u8]) -> Option<()> {
    exercise(accepted(HostedProtocol::from_json(bytes, Echo))?)
}

pub fn lint(bytes: &[u8]) -> Option<()> {
    accepted(fixed_protocol().lint(bytes)).map(drop)
}

pub fn program(bytes: &[u8]) -> Option<()> {
    let mut program: Value = accepted(json::parse(bytes))?;
    program.as_object_mut()?.insert("budget".into(), json!(300));
    let hosted = fixed_protocol();
    let report = accepted(hosted::check(&[&hosted], &json::write(&program).unwrap()))?;
    for residual in report.residuals.into_iter().flatten() {
        ResidualGraph::new(Arc::clone(hosted.protocol()), residual).expect("a residual loads");
    }
    Some(())
}

pub fn residual(bytes: &[u8]) -> Option<()> {
    let hosted = fixed_protocol();
    let residual = accepted(json::parse(bytes))?;
    let graph = accepted(ResidualGraph::new(Arc::clone(hosted.protocol()), residual))?;
    walk(
        &hosted,
        &HostedMonitor::residual(Arc::clone(&hosted), graph),
    )
}

/// Plays the schedule on three processes, and the first few simpler ones that it proposes.
pub fn schedule(bytes: &[u8]) -> Option<()> {
    let given: Schedule = accepted(accepted(json::text(bytes))?.parse())?;
    let simpler = (0..4).map_while(|attempt| given.simpler(attempt));
    for schedule in simpler.chain([given.clone()]) {
        assert_eq!(schedule.to_string().parse().ok(), Some(schedule.clone()));
        let mut scheduler = Scheduler::replaying(schedule);
        scheduler.begin_run();
        let mut last = 1;
        for _ in 0..32 {
            last = scheduler.choose_process(&[1, 2, 3], last, None);
            assert!((1..=3).contains(&last) && scheduler.choose_branch(2, None) < 2);
        }
    }
    Some(())
}

/// Reads the bytes as the code of a method, and then as a class whose sleeps are redirected.
pub fn bytecode(bytes: &[u8]) -> Option<()> {
    for offset in [0, 1, bytes.len() / 2] {
        for compiler in [Compiler::Clojure, Compiler::Javac] {
            is_cleanup(bytes, offset, compiler);
            is_finally(bytes, offset, compiler);
        }
    }
    let redirects: Redirects = json::parse(SLEEPS).unwrap();
    let changed = redirects.apply(bytes)?;
    assert!(changed.len() > bytes.len());
    Some(())
}
