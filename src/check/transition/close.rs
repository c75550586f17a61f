//! Closes a channel on which puts may be waiting.
//!
//! A close does not fail a put that already waits. A process that stands at a blocked put may
//! have begun to wait or not, so a close has one successor for each choice. A put that had begun
//! is *parked*.
//!
//! With `enqueues_at_close`, the monitor also sees a `send` for each waiting put before it sees
//! the close. Such a put is *counted*, and makes no second `send` when it enters the buffer.
//! For example, with two waiting puts `a` and `b`, the monitor may see `close`, `a close`,
//! `b close`, `a b close` or `b a close`.

use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::commit::{Commit, CommitKind};
use super::fault::Fault;
use super::fire::{Firing, Pass};
use crate::check::format::program::{ChannelId, LinkId, LocalId, Offer, PayloadId};
use crate::check::format::report::Doubt;
use crate::check::state::global::Process;
use crate::check::state::monitor::{MonitorStateId, UNTRACKED};
use crate::check::support::interrupt::{Interrupt, Interruptible};

/// Limits the ways in which the puts at one close can be parked or counted.
const MAX_WAYS: usize = 1 << 14;

/// Equal processes that may be waiting to put on the channel that closes.
#[derive(Clone)]
struct Putters {
    positions: Range<usize>,
    /// The program marks the put as waiting already, so it cannot be one that has not begun.
    surely_waits: bool,
    /// What the processes become if their put had begun, unless it needs no such record.
    parked: Option<Process>,
    /// The payload, if the put is the only branch of its select.
    lone_payload: Option<PayloadId>,
}

/// A close in which some waiting puts have been counted so far.
#[derive(Clone)]
struct Closing {
    /// The monitor's state after those puts, if the channel is linked.
    monitor_state: Option<MonitorStateId>,
    /// Their `send`s in order, with refined payloads.
    sends: Vec<Commit>,
    uncounted: Vec<Putters>,
}

fn too_many_ways() -> Interrupt {
    Interrupt::Limit(format!(
        "The puts that wait at one close can do so in more than {MAX_WAYS} ways."
    ))
}

impl Firing<'_> {
    pub fn close(&mut self, channel: ChannelId, to: LocalId) -> Interruptible<()> {
        let counts = self.commit.counts_waiting_puts(self.model);
        let closing = Closing {
            monitor_state: self.monitor_state_before(),
            sends: Vec::new(),
            uncounted: self.putters(channel, counts),
        };
        match self.commit.link {
            Some(link) if counts => self.count_puts(closing, link, to),
            _ => self.finish_close(&closing, to),
        }
    }

    /// Finds the processes that may be waiting to put on `channel`.
    fn putters(&mut self, channel: ChannelId, counts: bool) -> Vec<Putters> {
        let (model, global) = (&mut *self.model, self.global);
        let content = model.view(global, channel).content;
        let shape = model.tables().channel(channel);
        let blocked = shape.peer.is_none() && content.blocks_put(shape);
        let mut found = Vec::new();
        for (at, process) in global.distinct().filter(|_| blocked || counts) {
            let op = model.op_of(process);
            let (mut may_wait, mut surely_waits, mut lone_payload) = (false, false, None);
            for branch in op.branches() {
                match branch.offer {
                    Offer::Put {
                        channel: target,
                        payload,
                        parked,
                        stage,
                    } if target == channel && stage.may_wait() => {
                        may_wait |= blocked && !parked;
                        surely_waits |= counts && parked;
                        lone_payload = (op.branches().len() == 1).then_some(payload);
                    }
                    _ => {}
                }
            }
            if (may_wait || surely_waits) && !op.has_default() {
                let twins = global.processes[at..].partition_point(|&p| p == process);
                found.push(Putters {
                    positions: at..at + twins,
                    surely_waits,
                    parked: may_wait.then(|| model.park(process, channel, None)),
                    lone_payload,
                });
            }
        }
        found
    }

    /// Tries each order in which the waiting puts may be counted.
    fn count_puts(&mut self, start: Closing, link: LinkId, to: LocalId) -> Interruptible<()> {
        let mut pending = vec![start];
        let mut seen = FxHashSet::default();
        while let Some(closing) = pending.pop() {
            for longer in self.close_or_count_one(&closing, link, to)? {
                let counted =
                    |send: &Commit| (self.global.processes[send.actor as usize], send.payload);
                let mut puts: Vec<_> = longer.sends.iter().map(counted).collect();
                puts.sort_unstable();
                self.model.work += 20 * (puts.len() + longer.uncounted.len());
                if seen.insert((longer.monitor_state, puts)) {
                    pending.push(longer);
                }
            }
            if seen.len() > MAX_WAYS {
                return Err(too_many_ways());
            }
        }
        Ok(())
    }

    /// Adds the successors in which no further put is counted. Returns the ways to count one more.
    fn close_or_count_one(
        &mut self,
        closing: &Closing,
        link: LinkId,
        to: LocalId,
    ) -> Interruptible<Vec<Closing>> {
        self.set_earlier_sends(&closing.sends);
        let monitor_state = closing
            .monitor_state
            .expect("a linked channel has a monitor");
        let protocol = self.model.tables().protocol_of(link);
        let is_exact = self.model.monitors[protocol].is_exact(monitor_state);
        if closing.uncounted.is_empty()
            || (is_exact && !self.model.allows_send(monitor_state, link)?)
        {
            self.finish_close(closing, to)?;
            return Ok(Vec::new());
        }
        if !closing.uncounted.iter().any(|putters| putters.surely_waits) {
            let none_has_begun = Closing {
                uncounted: Vec::new(),
                ..closing.clone()
            };
            self.finish_close(&none_has_begun, to)?;
        }
        let mut longer = Vec::new();
        let mut loses_track = false;
        for (at, putters) in closing.uncounted.iter().enumerate() {
            let Some(payload) = putters.lone_payload.filter(|_| is_exact) else {
                loses_track = true;
                continue;
            };
            let send = self.send_by(putters, payload);
            let passes = match self.model.is_service(link) {
                true => self.offer_to_service(closing, send, to)?,
                false => self.ask_monitor(send, Some(monitor_state))?,
            };
            for (monitor_state, payload) in passes {
                let mut next = closing.clone();
                next.monitor_state = monitor_state;
                next.sends.push(Commit { payload, ..send });
                next.uncounted[at].positions.start += 1;
                next.uncounted
                    .retain(|putters| !putters.positions.is_empty());
                longer.push(next);
            }
        }
        if loses_track {
            self.close_with_unknown_monitor(closing, link, to)?;
        }
        Ok(longer)
    }

    /// A service finds no fault with a waiting put that it refuses. It only counts no more puts.
    fn offer_to_service(
        &mut self,
        closing: &Closing,
        send: Commit,
        to: LocalId,
    ) -> Interruptible<SmallVec<[Pass; 2]>> {
        let Some((state, (action, channel))) =
            closing.monitor_state.zip(send.action().zip(send.channel))
        else {
            unreachable!("only a linked channel counts its puts");
        };
        let verdict = self.model.verdict(state, action, channel, send.payload)?;
        if verdict.doubt.is_some() {
            self.finish_close(closing, to)?;
        }
        let passes = verdict.passes.into_iter();
        Ok(passes
            .map(|(state, payload)| (Some(state), payload))
            .collect())
    }

    fn send_by(&self, putters: &Putters, payload: PayloadId) -> Commit {
        Commit {
            actor: putters.positions.start as u32,
            kind: CommitKind::Enqueue,
            payload,
            ..self.commit
        }
    }

    /// Gives up on the monitor's state, so that every later commit is checked. This is needed if
    /// outsiders decide whether a put is counted, or if a counted put's select can take another
    /// branch, for which the run time makes up a `receive`.
    fn close_with_unknown_monitor(
        &mut self,
        closing: &Closing,
        link: LinkId,
        to: LocalId,
    ) -> Interruptible<()> {
        let protocol = self.model.tables().protocol_of(link);
        self.model.monitors[protocol].has_outsiders = true;
        for putters in &closing.uncounted {
            let send = self.send_by(putters, putters.lone_payload.unwrap_or_default());
            let fault = Fault::Doubt(send.site(self.model, self.global), link, Doubt::Escaped);
            self.record_at(fault, send, closing.monitor_state);
        }
        let lost = Closing {
            monitor_state: Some(UNTRACKED),
            ..closing.clone()
        };
        self.finish_close(&lost, to)
    }

    /// Asks the monitor about the close itself, and adds a successor for each way to park the
    /// puts that are not counted.
    fn finish_close(&mut self, closing: &Closing, to: LocalId) -> Interruptible<()> {
        let channel = self.commit.channel.expect("a close has a channel");
        let Some(&(monitor_state, _)) = self
            .ask_monitor(self.commit, closing.monitor_state)?
            .first()
        else {
            return Ok(());
        };
        let content = self.global.content(channel);
        let closed = self.model.contents.edit(content, |c| c.closed = true);
        let mut counted: SmallVec<[_; 2]> = smallvec![];
        for send in &closing.sends {
            let process = self.global.processes[send.actor as usize];
            let parked = self.model.park(process, channel, Some(send.payload));
            counted.push((send.actor as usize, parked));
        }
        let undecided = closing.uncounted.iter();
        let undecided = undecided.filter_map(|putters| Some((&putters.positions, putters.parked?)));
        let times = |ways: usize, (twins, _): (&Range<usize>, _)| ways.checked_mul(twins.len() + 1);
        let ways = undecided.clone().try_fold(1, times);
        let ways = ways.filter(|&ways| ways <= MAX_WAYS);
        for mut way in 0..ways.ok_or_else(too_many_ways)? {
            self.begin(monitor_state);
            let next = &mut self.effects.next;
            next.set_content(channel, closed);
            for &(position, parked) in &counted {
                next.processes[position] = parked;
            }
            for (twins, parked) in undecided.clone() {
                let choices = twins.len() + 1;
                next.processes[twins.clone()][..way % choices].fill(parked);
                way /= choices;
            }
            self.finish(&[(self.commit.actor, to)])?;
            self.effects.check_size()?;
        }
        Ok(())
    }
}
