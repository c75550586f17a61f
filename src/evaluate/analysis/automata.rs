//! Numbers the stops of a body's processes, and describes them as the checker's local states.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::rc::Rc;

use super::budget::Budget;
use crate::check::format::program::{
    self as format, ChannelId, Filling, LocalId, Op, PayloadId, SiteId, Tables,
};
use crate::evaluate::code::{Mark, Operation};
use crate::evaluate::host::Class;
use crate::evaluate::machine::{
    Branch, ChannelInfo, ChannelKey, Effect, IndexSet, Machine, Offer, Site, Stalling, Stop, Thing,
};
use crate::evaluate::value::{ChannelKind, Traits, Value};

#[derive(PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "nearly all are stops")]
pub enum Local {
    Stop(Stop),
    /// Any of these stops may come next. With none, the process computes for ever.
    Choice(Vec<LocalId>),
}

/// Each method that gives an `Option` gives `None` once the evaluator's budget is spent.
pub struct Automata<'w> {
    pub machine: Machine<'w>,
    pub locals: IndexSet<Rc<Local>>,
    pub sites: IndexSet<(Site, Operation)>,
    pub payloads: IndexSet<Value>,
    pub budget: Budget,
    /// The budget from when the machine is cut short.
    pub if_cut_short: Budget,
    /// What the checker has used of the budget, even if its search was given up.
    pub work: usize,
    /// The local states that are described, but not yet handed over.
    described: Vec<format::Local>,
    sent: Sent,
}

/// How many entries of each table the checker has.
#[derive(Default)]
struct Sent {
    locals: usize,
    sites: usize,
    links: usize,
    channels: usize,
    payloads: usize,
    sizes: usize,
}

/// The channels and the protocols that these values hold, each as often as it is held.
pub fn held<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Thing> {
    let mut things = Vec::new();
    for value in values {
        value.visit(Traits::CHANNEL, &mut |part| match part {
            Value::Channel(channel) => things.push(Thing::Channel(channel.id)),
            Value::Session(protocol) => things.push(Thing::Protocol(*protocol)),
            _ => {}
        });
        value.visit(Traits::COUNTER, &mut |part| {
            things.extend(
                part.cursor()
                    .filter(|&id| id != ChannelId::MAX)
                    .map(Thing::Channel),
            )
        });
    }
    things
}

/// Each of the two lists is in order, and has no id twice.
fn channels_and_protocols(mut things: Vec<Thing>) -> (Vec<u32>, Vec<u32>) {
    things.sort_unstable();
    things.dedup();
    let (mut channels, mut protocols) = (Vec::with_capacity(things.len()), Vec::new());
    for thing in things {
        match thing {
            Thing::Channel(id) => channels.push(id),
            Thing::Protocol(id) => protocols.push(id),
        }
    }
    (channels, protocols)
}

/// A branch whose other edges the checker has yet to ask for.
fn branch_to(to: Option<LocalId>, offer: format::Offer) -> format::Branch {
    format::Branch {
        offer,
        to,
        closed: None,
        on: Vec::new(),
    }
}

fn wait_for_outsider(to: LocalId) -> Op {
    Op::Select {
        site: None,
        branches: vec![branch_to(Some(to), format::Offer::OutsideWait)],
    }
}

impl<'w> Automata<'w> {
    pub fn new(machine: Machine<'w>, budget: Budget, if_cut_short: Budget) -> Self {
        Self {
            machine,
            locals: IndexSet::default(),
            sites: IndexSet::default(),
            // The checker takes payload 0 for the one of which nothing is known.
            payloads: IndexSet::from_iter([Value::something()]),
            budget,
            if_cut_short,
            work: 0,
            described: Vec::new(),
            sent: Sent::default(),
        }
    }

    fn site_id(&mut self, site: Option<(Site, Operation)>) -> Option<SiteId> {
        let site = site.filter(|(site, _)| site.origin.is_some())?;
        Some(self.sites.insert_full(site).0 as SiteId)
    }

    pub(super) fn payload_id(&mut self, value: Value) -> PayloadId {
        self.payloads.insert_full(value).0 as PayloadId
    }

    pub(super) fn local_id(&mut self, local: Local) -> Option<LocalId> {
        (self.locals.len() <= self.budget.local_states)
            .then(|| self.locals.insert_full(Rc::new(local)).0 as LocalId)
    }

    /// The local state from which these stops can be chosen.
    pub(super) fn choice_id(&mut self, stops: Option<IndexSet<Stop>>) -> Option<LocalId> {
        let ids = stops?
            .into_iter()
            .map(|stop| self.local_id(Local::Stop(stop)));
        match ids.collect::<Option<Vec<_>>>()? {
            ids if ids.len() == 1 => Some(ids[0]),
            ids => self.local_id(Local::Choice(ids)),
        }
    }

    fn resumed_id(&mut self, stop: &Stop, value: Value) -> Option<LocalId> {
        let stops = self.machine.resume(stop.state.as_ref()?, value);
        self.choice_id(stops)
    }

    /// What the values hold, and the cells in which the transducers of their channels keep state.
    fn held_with_state<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Vec<Thing> {
        let mut things = held(values);
        things.sort_unstable();
        things.dedup();
        let transducer = |thing: &Thing| match *thing {
            Thing::Channel(id) => Some(&self.machine.channels.get_index(id as usize)?.1.transducer),
            Thing::Protocol(_) => None,
        };
        let cells = held(things.iter().filter_map(transducer));
        things.extend(cells);
        things
    }

    fn things_held(&self, local: &Local) -> Vec<Thing> {
        match local {
            Local::Stop(stop) => {
                let mut things = self.held_with_state(stop.values());
                things.extend(&stop.escaping);
                if let Effect::New(ChannelInfo {
                    starts_with: Some(Filling::Copy(source)),
                    ..
                }) = stop.effect
                {
                    things.push(Thing::Channel(source));
                }
                things
            }
            Local::Choice(ids) => ids
                .iter()
                .flat_map(|&id| self.things_held(&self.locals[id as usize]))
                .collect(),
        }
    }

    fn describe_branch(&mut self, Branch { port, offer }: &Branch) -> format::Branch {
        let channel = port
            .as_own_channel()
            .map_or(ChannelId::MAX, |channel| channel.id);
        let offer = match offer {
            Offer::Take => format::Offer::Take { channel },
            Offer::Put {
                value,
                parked,
                stage,
            } => format::Offer::Put {
                channel,
                payload: self.payload_id(value.clone()),
                parked: *parked,
                stage: *stage,
            },
            Offer::Wait(_) if self.machine.premises.late_timeouts && port.has(Traits::TIMEOUT) => {
                format::Offer::LateWait
            }
            Offer::GiveUp | Offer::Interrupt => format::Offer::LateWait,
            Offer::Wait(_) if port.has(Traits::TIMEOUT) => format::Offer::Wait,
            Offer::Wait(_) => format::Offer::OutsideWait,
            Offer::Default(_) => format::Offer::Default,
        };
        branch_to(None, offer)
    }

    fn describe_stop(&mut self, stop: &Stop) -> Option<Op> {
        if !stop.escaping.is_empty() {
            let (channels, protocols) =
                channels_and_protocols(stop.escaping.iter().copied().collect());
            let to = self.local_id(Local::Stop(Stop {
                escaping: BTreeSet::new(),
                ..stop.clone()
            }))?;
            return Some(Op::Escape {
                channels,
                protocols,
                to,
            });
        }
        if stop.waits_first {
            let to = self.local_id(Local::Stop(Stop {
                waits_first: false,
                ..stop.clone()
            }))?;
            return Some(wait_for_outsider(to));
        }
        Some(match &stop.effect {
            Effect::End => Op::End,
            Effect::Abort => Op::Abort,
            Effect::New(_) => Op::New { slots: Vec::new() },
            Effect::Failing => Op::Select {
                site: None,
                branches: vec![branch_to(None, format::Offer::Wait)],
            },
            Effect::Select { site, branches, .. } => Op::Select {
                site: self.site_id(*site),
                branches: branches
                    .iter()
                    .map(|branch| self.describe_branch(branch))
                    .collect(),
            },
            Effect::Close { site, port } => Op::Close {
                channel: port.as_own_channel()?.id,
                site: self.site_id(*site),
                to: self.resumed_id(stop, Value::Nil)?,
            },
            Effect::Link { port, link } => Op::Link {
                channel: port.as_own_channel()?.id,
                link: *link,
                to: self.resumed_id(stop, port.clone())?,
            },
            Effect::Spawn {
                function,
                result,
                site,
                is_go,
            } => {
                let child = self.machine.start_child(function, result, *site, *is_go);
                Op::Spawn {
                    child: self.choice_id(child)?,
                    to: self.resumed_id(stop, result.clone())?,
                }
            }
            Effect::Warn(site) => {
                let stops = self.machine.resume_warned(stop.state.as_ref()?);
                let to = Some(self.choice_id(stops)?);
                let branches = vec![branch_to(to, format::Offer::Default)];
                Op::Select {
                    site: self.site_id(Some(*site)),
                    branches,
                }
            }
            Effect::NilPut(site) => {
                let stops = self
                    .machine
                    .resume_throwing(stop.state.as_ref()?, Class::ILLEGAL_ARGUMENT);
                Op::NilPut {
                    site: self.site_id(Some(*site)),
                    to: self.choice_id(stops)?,
                }
            }
        })
    }

    /// Describes each new local state, which may add more.
    pub(super) fn describe_new_locals(&mut self) -> Option<()> {
        let mut added = Vec::new();
        loop {
            let id = self.sent.locals + self.described.len() + added.len();
            let Some(local) = self.locals.get_index(id).cloned() else {
                self.described.append(&mut added);
                return Some(());
            };
            let op = match &*local {
                Local::Stop(stop) => self.describe_stop(stop)?,
                Local::Choice(ids)
                    if ids.is_empty() && self.machine.premises.stalling != Stalling::None =>
                {
                    wait_for_outsider(id as LocalId)
                }
                Local::Choice(ids) if ids.is_empty() => Op::Choice {
                    to: vec![id as LocalId],
                },
                Local::Choice(ids) => Op::Choice { to: ids.clone() },
            };
            let (holds, _) = channels_and_protocols(self.things_held(&local));
            self.machine.fuel -= holds.len() as i64;
            added.push(format::Local { holds, op });
        }
    }

    /// The entries that the checker does not have yet.
    pub(super) fn new_entries(&mut self) -> Tables {
        let (machine, sent) = (&self.machine, &self.sent);
        let channels = machine
            .channels
            .iter()
            .skip(sent.channels)
            .map(|(key, info)| format::Channel {
                buffer: info.buffer.kind,
                size: info.buffer.size,
                unknown_size: info.unknown_size,
                starts_with: info.starts_with,
                link: key.link(),
                pooled: matches!(key, ChannelKey::Pooled(..)),
                peer: match info.kind {
                    ChannelKind::Peer(peer) => Some(peer),
                    _ => None,
                },
            });
        let payloads = self.payloads[sent.payloads..].iter().map(|value| {
            let (holds, protocols) = channels_and_protocols(self.held_with_state([value]));
            format::Payload {
                holds,
                protocols,
                ..Default::default()
            }
        });
        let sites = self.sites[sent.sites..].iter();
        let tables = Tables {
            sites: sites
                .map(|(site, operation)| format::Site {
                    warns: operation.is_warning(),
                    dynamic: site.mark == Some(Mark::Dynamic),
                })
                .collect(),
            links: machine.links[sent.links..].iter().cloned().collect(),
            channels: channels.collect(),
            payloads: payloads.collect(),
            states: std::mem::take(&mut self.described),
            sizes: (machine.names.sizes.values().skip(sent.sizes))
                .map(|&(_, may_size_pool)| format::Size { may_size_pool })
                .collect(),
        };
        self.sent = Sent {
            locals: sent.locals + tables.states.len(),
            sites: self.sites.len(),
            links: machine.links.len(),
            channels: machine.channels.len(),
            payloads: self.payloads.len(),
            sizes: machine.names.sizes.len(),
        };
        tables
    }
}
