//! The monitor of a service at scale. Its meaning is tested in test/clj/entente/services.

use entente::Error;
use entente::monitor::Verdicts;
use entente::monitor::service::{Answer, Ask, Event, Reply, RunId, SHARED, ServiceMonitor};
use entente::protocol::limits::MAX_OPEN_KEYS;
use entente::protocol::{Action, Halt, Kind, Lazy, Protocol};

struct Calls {
    monitor: ServiceMonitor,
    ask: Action,
    answer: Action,
}

impl Calls {
    /// A question and its answer for each key.
    fn new() -> Self {
        let protocol = Protocol::from_json(
            br#"{"version": 2, "protocol": {"op": "per-key", "name": "id", "key": {"label": "id"},
                "parts": [{"op": "sync", "from": "a", "to": "b"},
                          {"op": "sync", "from": "b", "to": "a"}]}}"#,
        )
        .unwrap();
        let (kind, a, b) = (
            Kind::Sync,
            protocol.role("a").unwrap(),
            protocol.role("b").unwrap(),
        );
        let [ask, answer] = [(a, b), (b, a)].map(|(from, to)| Action { kind, from, to });
        let mut monitor = ServiceMonitor::new(protocol);
        assert_eq!(monitor.start(0), Ok(Reply::Allowed));
        Self {
            monitor,
            ask,
            answer,
        }
    }

    /// Steps with a key whose run is `known`, and gives the run that took the action.
    fn step(&mut self, action: Action, known: u32) -> Lazy<RunId> {
        let event = Event {
            action,
            verdicts: Verdicts {
                known: u64::MAX,
                matching: u64::MAX,
            },
            owner: None,
            channel: SHARED,
            forced: false,
        };
        assert_eq!(self.monitor.step(event, 0)?, Reply::Asks);
        assert_eq!(self.monitor.question().ask, Ask::Key);
        assert_eq!(self.monitor.answer(known)?, Reply::Allowed);
        Ok(self.monitor.effects().run.unwrap().1)
    }

    fn open(&mut self) -> Lazy<RunId> {
        self.step(self.ask, Answer::NEW_KEY)
    }
}

#[test]
fn finished_runs_leave_nothing_behind_and_cost_no_new_work() {
    let mut calls = Calls::new();
    let mut after_each_round = Vec::new();
    for _ in 0..5 {
        let runs: Vec<_> = (0..1000).map(|_| calls.open().unwrap()).collect();
        assert_eq!(runs.iter().max(), Some(&1000));
        for run in runs {
            calls.step(calls.answer, run).unwrap();
        }
        let protocol = calls.monitor.protocol();
        after_each_round.push((
            calls.monitor.open_keys(),
            protocol.work(),
            protocol.cache_bytes(),
        ));
    }
    assert_eq!(after_each_round[0], after_each_round[4]);
    assert_eq!(after_each_round[4].0, 0);
}

#[test]
fn open_keys_have_a_limit() {
    let mut calls = Calls::new();
    let last = (0..MAX_OPEN_KEYS)
        .map(|_| calls.open().unwrap())
        .fold(0, u32::max);
    let Err(Halt::Failed(Error::Limit(text))) = calls.open() else {
        panic!("one key too many was taken");
    };
    assert!(text.contains("4000000 keys"));
    calls.step(calls.answer, last).unwrap();
    assert_eq!(calls.open(), Ok(last));
}
