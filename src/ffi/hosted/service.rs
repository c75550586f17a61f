//! The monitor of a service that several threads can share, for a host with callbacks.
//!
//! The host gives each key and each reply channel as a number, and gives the time with each event.
//! It keeps a *ticket* with each buffered message, which tells at the dequeue whose message it is.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::ReentrantMutex;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::monitor::{Outcome, expected_text};
use super::{Host, HostedProtocol, check_id};
use crate::monitor::Verdicts;
use crate::monitor::service::{
    Answer, Ask, Event, ROOT, Refusal, Reply, RunId, SHARED, ServiceMonitor, Source,
};
use crate::protocol::{Action, Halt, Kind, Lazy, SortId};
use crate::{Error, Result};

/// Evaluates the expressions of a protocol, which the host knows by their ids as sorts.
pub trait Evaluator<V> {
    /// A message's key, or the number of a channel. `None` says that there is none.
    fn evaluate(&self, expression: SortId, value: Option<V>, bound: &[V]) -> Option<u64>;

    /// A key, as the sorts and expressions that read it get it.
    fn key_as_value(&self, key: u64) -> V;
}

/// One commit, as the host knows it.
#[derive(Clone, Copy)]
pub struct Commit<V> {
    pub action: Action,
    pub value: Option<V>,
    /// The host's number for a channel that `via` gave, or 0.
    pub channel: u64,
    pub ticket: u64,
    pub now: u64,
}

struct Run<V> {
    key: u64,
    group: u32,
    /// The ticket of its messages. No other run has the same, even with the same id.
    ticket: u64,
    started: u64,
    kept: Vec<Option<V>>,
    channels: Vec<u64>,
}

/// A run that a step has looked at: its key, and its id if it is open.
type Candidate = Option<(u64, Option<RunId>)>;

struct State<V> {
    monitor: ServiceMonitor,
    runs: Vec<Option<Run<V>>>,
    /// Keys come from outside, so this table has a hash that resists flooding.
    by_key: HashMap<(u32, u64), RunId>,
    /// For each linked channel, its run, its pair of roles and the core's number for it.
    channels: FxHashMap<u64, Linked>,
    counter: u32,
    candidates: Vec<Candidate>,
    /// The channels of this step, each with the candidate that it is for. They are linked only if
    /// the step is allowed.
    linking: Vec<(u64, Option<u32>, Linked)>,
    trouble: Option<String>,
}

#[derive(Clone, Copy)]
struct Linked {
    run: RunId,
    pair: (u32, u32),
    number: u32,
}

pub struct HostedService<H: Host, E> {
    hosted: Arc<HostedProtocol<H>>,
    evaluator: E,
    /// The lock is re-entrant, so a callback that uses the monitor gets an error, not a deadlock.
    state: ReentrantMutex<RefCell<State<H::Value>>>,
}

impl<V: Copy> State<V> {
    fn run(&self, id: RunId) -> Option<&Run<V>> {
        self.runs.get(id as usize)?.as_ref()
    }

    fn next_number(&mut self) -> u32 {
        self.counter = self.counter.checked_add(1).unwrap_or(1);
        self.counter
    }

    fn add_run(&mut self, id: RunId, (group, key): (u32, u64), started: u64) {
        let ticket = u64::from(self.next_number()) << 32 | u64::from(id);
        if self.runs.len() <= id as usize {
            self.runs.resize_with(id as usize + 1, || None);
        }
        self.runs[id as usize] = Some(Run {
            key,
            group,
            ticket,
            started,
            kept: Vec::new(),
            channels: Vec::new(),
        });
    }

    fn candidate(&self, candidate: Option<u32>) -> Candidate {
        *self.candidates.get(candidate? as usize)?
    }
}

impl<H: Host, E: Evaluator<H::Value>> HostedService<H, E> {
    pub fn new(hosted: Arc<HostedProtocol<H>>, evaluator: E, now: u64) -> Result<Self> {
        let mut state = State {
            monitor: ServiceMonitor::new(Arc::clone(&hosted.protocol)),
            runs: Vec::new(),
            by_key: Default::default(),
            channels: FxHashMap::default(),
            counter: 0,
            candidates: Vec::new(),
            linking: Vec::new(),
            trouble: None,
        };
        state.add_run(ROOT, (0, 0), now);
        let state = ReentrantMutex::new(RefCell::new(state));
        let service = Self {
            hosted,
            evaluator,
            state,
        };
        service.locked(|state| {
            let reply = state.monitor.start(now);
            if service.converse(state, reply, None)? != Reply::Allowed {
                return Err(Error::invalid(state.trouble.take().unwrap_or_default()));
            }
            service.apply(state, None, now);
            Ok(())
        })?;
        Ok(service)
    }

    fn locked<T>(&self, body: impl FnOnce(&mut State<H::Value>) -> Result<T>) -> Result<T> {
        let guard = self.state.lock();
        body(&mut *guard.try_borrow_mut().map_err(|_| super::reentered())?)
    }

    /// Takes a step, and gives the ticket of its message. A missed deadline is reported first, and
    /// the step is then not taken.
    pub fn step(&self, commit: Commit<H::Value>) -> Result<(Outcome, u64)> {
        let role = commit.action.from.max(commit.action.to).0 as usize;
        check_id("role", role, self.hosted.protocol.role_count())?;
        self.locked(|state| {
            if let Some(missed) = self.expire(state, commit.now)? {
                return Ok((Outcome::Refused(missed), 0));
            }
            let linked = state.channels.get(&commit.channel).copied();
            let owner = match (commit.action.kind, linked) {
                (Kind::Receive, _) => match state.run(commit.ticket as RunId) {
                    Some(run) if run.ticket == commit.ticket => Some(commit.ticket as RunId),
                    _ => return Ok((Outcome::Allowed, 0)),
                },
                (_, Some(linked)) => Some(linked.run).filter(|&run| run != ROOT),
                _ if commit.channel == 0 => None,
                (Kind::Close, None) => return Ok((Outcome::Allowed, 0)),
                _ => return Ok((self.refusal(state, commit, Refusal::ChannelIsOver, None), 0)),
            };
            let known = owner.filter(|&id| id != ROOT).and_then(|id| state.run(id));
            let known = known.map(|run| (run.key, owner));
            state.candidates.clear();
            state.candidates.push(known);
            let event = Event {
                action: commit.action,
                verdicts: Verdicts::default(),
                owner,
                channel: linked.map_or(SHARED, |it| it.number),
                forced: false,
            };
            let reply = state.monitor.step(event, commit.now);
            match self.converse(state, reply, commit.value)? {
                Reply::Refused(why) => {
                    let blamed = state.candidates.iter().flatten().max_by_key(|it| it.1);
                    Ok((self.refusal(state, commit, why, blamed.copied()), 0))
                }
                _ => Ok((
                    Outcome::Allowed,
                    self.apply(state, commit.value, commit.now),
                )),
            }
        })
    }

    /// Reports the first deadline that has been missed by now, if any, and gives the next deadline.
    pub fn tick(&self, now: u64) -> Result<(Outcome, Option<u64>)> {
        self.locked(|state| {
            let outcome = self
                .expire(state, now)?
                .map_or(Outcome::Allowed, Outcome::Refused);
            Ok((outcome, state.monitor.next_deadline()))
        })
    }

    pub fn may_end(&self) -> Result<bool> {
        self.locked(|state| state.monitor.may_stop(ROOT))
    }

    /// Each open key, oldest first.
    pub fn keys(&self) -> Result<Vec<Value>> {
        self.locked(|state| {
            let open = (0..).zip(&state.runs).skip(1);
            let mut open: Vec<_> = open
                .filter_map(|(id, run)| Some((id, run.as_ref()?)))
                .collect();
            open.sort_by_key(|(_, run)| run.started);
            let describe = |(id, run): (RunId, &Run<_>)| {
                let may_end = state.monitor.may_stop(id)?;
                Ok(json!({"key": run.key, "started": run.started, "may_end": may_end}))
            };
            open.into_iter().map(describe).collect()
        })
    }

    fn expire(&self, state: &mut State<H::Value>, now: u64) -> Result<Option<String>> {
        while state.monitor.next_deadline().is_some_and(|it| it < now) {
            let timeout = self
                .hosted
                .retry_until_expanded(|| state.monitor.expire())?;
            state.linking.clear();
            self.apply(state, None, now);
            if let Some(timeout) = timeout {
                let key = state.run(timeout.run).filter(|_| timeout.run != ROOT);
                let (key, ms) = (
                    for_key(key.map(|it| it.key)),
                    timeout.nanoseconds as f64 / 1e6,
                );
                let expected = self.expected(state, timeout.run);
                return Ok(Some(format!(
                    "The protocol missed a deadline of {ms} ms{key}.{expected}"
                )));
            }
        }
        Ok(None)
    }

    fn converse(
        &self,
        state: &mut State<H::Value>,
        mut reply: Lazy<Reply>,
        value: Option<H::Value>,
    ) -> Result<Reply> {
        state.linking.clear();
        state.trouble = None;
        loop {
            reply = match reply {
                Ok(Reply::Asks) => {
                    let answer = self.answer(state, value)?;
                    state.monitor.answer(answer)
                }
                Ok(done) => return Ok(done),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Expand(request)) => {
                    self.hosted.expand(&request)?;
                    state.monitor.resume()
                }
            };
        }
    }

    fn answer(&self, state: &mut State<H::Value>, value: Option<H::Value>) -> Result<u32> {
        let question = state.monitor.question().clone();
        let (id, subject) = (SortId(question.id), state.candidate(question.candidate));
        let label = || self.hosted.protocol.sort_label(id);
        let kept = |run, at| *state.run(run)?.kept.get(at as usize)?;
        let read = |&source: &Source| match source {
            Source::Payload => value,
            Source::Key => Some(self.evaluator.key_as_value(subject?.0)),
            Source::Root(at) => kept(ROOT, at),
            Source::Run(at) => kept(subject?.1?, at),
        };
        let bound: Option<Vec<_>> = question.reads.iter().map(read).collect();
        let missing = || Error::invalid(format!("\"{:.80}\" reads no payload.", label()));
        let bound = bound.ok_or_else(missing)?;
        match question.ask {
            Ask::Sort if id == self.hosted.object => Ok(1),
            Ask::Sort => {
                let verdict = value.and_then(|value| self.hosted.host.matches(id, value, &bound));
                let text = || format!("The sort \"{:.80}\" needs a matches callback.", label());
                verdict.map(u32::from).ok_or_else(|| Error::invalid(text()))
            }
            Ask::Key => {
                let key = self.evaluator.evaluate(id, value, &bound);
                let open = question
                    .group
                    .zip(key)
                    .and_then(|it| state.by_key.get(&it).copied());
                state.candidates.push(key.map(|key| (key, open)));
                if key.is_none() {
                    state.trouble = Some(format!("\"{:.80}\" gave no key.", label()));
                    return Ok(Answer::NO_KEY);
                }
                Ok(open.unwrap_or(Answer::NEW_KEY))
            }
            Ask::Channel => {
                let channel = self
                    .evaluator
                    .evaluate(id, None, &bound)
                    .filter(|&it| it != 0);
                let run = subject.map_or(Some(ROOT), |it| it.1);
                let pair = question.action.map_or((0, 0), |it| (it.from.0, it.to.0));
                let number = channel.and_then(|it| state.link(it, (question.candidate, run), pair));
                if number.is_none() {
                    let what = channel.map_or("no channel", |_| "a channel that is in use");
                    state.trouble = Some(format!("\"{:.80}\" gave {what}.", label()));
                }
                Ok(number.unwrap_or(SHARED))
            }
            Ask::Body => Err(Error::Internal("No JSON form asks for a body.".to_owned())),
        }
    }

    /// Applies the effects of a step, and gives the ticket of its message.
    fn apply(&self, state: &mut State<H::Value>, value: Option<H::Value>, now: u64) -> u64 {
        let (host, effects) = (&self.hosted.host, state.monitor.effects().clone());
        let id = effects.run.map_or(ROOT, |it| it.1);
        let candidate = state.candidate(effects.run.map(|it| it.0));
        if let (Some(group), Some((key, _))) = (effects.started_in, candidate) {
            state.add_run(id, (group, key), now);
            state.by_key.insert((group, key), id);
        }
        for (channel, candidate, linked) in std::mem::take(&mut state.linking) {
            let run = candidate.map_or(ROOT, |_| id);
            state.channels.insert(channel, Linked { run, ..linked });
            state.runs[run as usize]
                .iter_mut()
                .for_each(|it| it.channels.push(channel));
        }
        let changes = effects.freed.iter().map(|&place| (place, None));
        for (place, value) in changes.chain(effects.stored.map(|place| (place, value))) {
            let (run, at) = match place {
                Source::Root(at) => (ROOT, at as usize),
                Source::Run(at) => (id, at as usize),
                Source::Payload | Source::Key => continue,
            };
            if let Some(run) = &mut state.runs[run as usize] {
                run.kept.resize(run.kept.len().max(at + 1), None);
                let before = std::mem::replace(&mut run.kept[at], value.map(|it| host.keep(it)));
                before.into_iter().for_each(|it| host.release(it));
            }
        }
        for &ended in &effects.ended {
            if let Some(run) = state.runs[ended as usize].take() {
                state.by_key.remove(&(run.group, run.key));
                run.channels
                    .iter()
                    .for_each(|it| _ = state.channels.remove(it));
                run.kept
                    .into_iter()
                    .flatten()
                    .for_each(|it| host.release(it));
            }
        }
        let tracked = state.run(id).filter(|_| !effects.untracked);
        tracked.map_or(0, |run| run.ticket)
    }

    #[cold]
    fn refusal(
        &self,
        state: &mut State<H::Value>,
        commit: Commit<H::Value>,
        why: Refusal,
        blamed: Candidate,
    ) -> Outcome {
        let blamed = match why {
            Refusal::HeldBy(id) => state.run(id).map(|run| (run.key, Some(id))),
            _ => blamed,
        };
        let Action { kind, from, to } = commit.action;
        let [from, to] = [from, to].map(|role| self.hosted.protocol.role_name(role));
        let (kind, key) = (kind.name(), for_key(blamed.map(|it| it.0)));
        let mut text = format!("The protocol does not allow a {kind} on {from} → {to}{key}.");
        match why {
            Refusal::ChannelIsOver => text += "\n  cause: No via uses this channel now.",
            Refusal::Late => text += "\n  cause: Its deadline has passed.",
            _ => {
                text.extend(state.trouble.take().map(|it| format!("\n  cause: {it}")));
                text += &self.expected(state, blamed.and_then(|it| it.1).unwrap_or(ROOT));
            }
        }
        Outcome::Refused(text)
    }

    /// The fault stands even if what is expected cannot be worked out.
    fn expected(&self, state: &mut State<H::Value>, run: RunId) -> String {
        let moves = self
            .hosted
            .retry_until_expanded(|| state.monitor.expected(run));
        moves.map_or(String::new(), |it| {
            expected_text(&self.hosted.protocol, &it)
        })
    }
}

impl<V: Copy> State<V> {
    /// The core's number for a channel, unless another run or another pair of roles has it.
    fn link(
        &mut self,
        channel: u64,
        (candidate, run): (Option<u32>, Option<RunId>),
        pair: (u32, u32),
    ) -> Option<u32> {
        if let Some(known) = self.channels.get(&channel) {
            return (Some(known.run) == run && known.pair == pair).then_some(known.number);
        }
        if let Some((_, other, known)) = self.linking.iter().find(|it| it.0 == channel) {
            return (*other == candidate && known.pair == pair).then_some(known.number);
        }
        let (run, number) = (ROOT, self.next_number());
        self.linking
            .push((channel, candidate, Linked { run, pair, number }));
        Some(number)
    }
}

fn for_key(key: Option<u64>) -> String {
    key.map_or(String::new(), |key| format!(" for the key {key}"))
}

impl<H: Host, E> Drop for HostedService<H, E> {
    fn drop(&mut self) {
        for run in self.state.get_mut().get_mut().runs.drain(..).flatten() {
            let kept = run.kept.into_iter().flatten();
            kept.for_each(|it| self.hosted.host.release(it));
        }
    }
}
