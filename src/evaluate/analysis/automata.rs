//! Gives the checker a body's processes as automata, one edge at a time, as its search asks for
//! them. So only those pairs of a local state and a payload that can really meet are evaluated.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHasher;

use super::Job;
use crate::Result;
use crate::check::format::program::{
    self as format, ChannelId, LocalId, Op, PayloadId, SiteId, Tables,
};
use crate::check::format::requests::{
    Answers, EdgeAnswer, EdgeRequest, Input, MatchAnswer, MatchOutcome,
};
use crate::check::format::requests::{MatchRequest, Requests, Signal, SlotAnswer, SlotRequest};
use crate::check::{Checker, Program, Reply, Report};
use crate::evaluate::code::{Mark, Operation};
use crate::evaluate::host::{Class, Datum};
use crate::evaluate::machine::{
    Branch, ChannelKey, Effect, IndexSet, Machine, Offer, Site, Stop, Thing,
};
use crate::evaluate::value::{Shape, Traits, Value};

#[derive(PartialEq, Eq, Hash)]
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
    max_locals: usize,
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
}

/// The channels and the protocols that these values hold.
pub fn held<'v>(values: impl IntoIterator<Item = &'v Value>) -> BTreeSet<Thing> {
    let mut things = BTreeSet::new();
    for value in values {
        value.visit(Traits::CHANNEL, &mut |part| match part {
            Value::Channel(channel) => _ = things.insert(Thing::Channel(channel.id)),
            Value::Session(protocol) => _ = things.insert(Thing::Protocol(*protocol)),
            _ => {}
        });
    }
    things
}

fn channels_and_protocols(things: &BTreeSet<Thing>) -> (Vec<u32>, Vec<u32>) {
    let (mut channels, mut protocols) = (Vec::new(), Vec::new());
    for thing in things {
        match *thing {
            Thing::Channel(id) => channels.push(id),
            Thing::Protocol(id) => protocols.push(id),
        }
    }
    (channels, protocols)
}

fn hash_without_channels(value: &Value, hasher: &mut FxHasher) {
    match value {
        _ if !value.has(Traits::CHANNEL) => value.hash(hasher),
        _ if value.shape() == Some(Shape::Set) => value.parts().len().hash(hasher),
        _ => {
            if let Value::Closure(closure) = value {
                closure.group.hash(hasher);
            }
            value.parts().len().hash(hasher);
            value
                .parts()
                .iter()
                .for_each(|part| hash_without_channels(part, hasher));
        }
    }
}

/// A hash that does not tell channels apart, so that a loop which makes one on each turn draws them
/// all from one pool.
fn likeness(stop: &Stop) -> u64 {
    let mut hasher = FxHasher::default();
    if let Some(state) = &stop.state {
        state
            .frames()
            .for_each(|frame| (frame.at(), frame.context, &frame.undecided).hash(&mut hasher));
        (state.is_main, &state.choice_free).hash(&mut hasher);
    }
    stop.values()
        .into_iter()
        .for_each(|value| hash_without_channels(value, &mut hasher));
    hasher.finish()
}

impl<'w> Automata<'w> {
    pub fn new(machine: Machine<'w>, max_locals: usize) -> Self {
        Self {
            machine,
            locals: IndexSet::default(),
            sites: IndexSet::default(),
            // The checker takes payload 0 for the one of which nothing is known.
            payloads: IndexSet::from_iter([Value::something()]),
            max_locals,
            described: Vec::new(),
            sent: Sent::default(),
        }
    }

    fn site_id(&mut self, site: Option<(Site, Operation)>) -> Option<SiteId> {
        let site = site.filter(|(site, _)| site.origin.is_some())?;
        Some(self.sites.insert_full(site).0 as SiteId)
    }

    fn payload_id(&mut self, value: Value) -> PayloadId {
        self.payloads.insert_full(value).0 as PayloadId
    }

    fn local_id(&mut self, local: Local) -> Option<LocalId> {
        (self.locals.len() <= self.max_locals)
            .then(|| self.locals.insert_full(Rc::new(local)).0 as LocalId)
    }

    /// The local state from which these stops can be chosen.
    fn choice_id(&mut self, stops: Option<IndexSet<Stop>>) -> Option<LocalId> {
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

    fn things_held(&self, local: &Local) -> BTreeSet<Thing> {
        match local {
            Local::Stop(stop) => &held(stop.values()) | &stop.escaping,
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
            Offer::Put { value, parked } => format::Offer::Put {
                channel,
                payload: self.payload_id(value.clone()),
                parked: *parked,
            },
            Offer::Wait(_) => format::Offer::Wait,
            Offer::Default(_) => format::Offer::Default,
        };
        format::Branch {
            offer,
            to: None,
            closed: None,
            on: Vec::new(),
        }
    }

    fn describe_stop(&mut self, stop: &Stop) -> Option<Op> {
        if !stop.escaping.is_empty() {
            let (channels, protocols) = channels_and_protocols(&stop.escaping);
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
        Some(match &stop.effect {
            Effect::End => Op::End,
            Effect::Abort => Op::Abort,
            Effect::New(_) => Op::New { slots: Vec::new() },
            Effect::Failing => {
                let waiting = Branch {
                    port: Value::Nil,
                    offer: Offer::Wait(Value::Nil),
                };
                Op::Select {
                    site: None,
                    branches: vec![self.describe_branch(&waiting)],
                }
            }
            Effect::Select { site, branches, .. } => Op::Select {
                site: self.site_id(*site),
                branches: branches
                    .iter()
                    .map(|branch| self.describe_branch(branch))
                    .collect(),
            },
            &Effect::Close { site, channel } => Op::Close {
                channel,
                site: self.site_id(site),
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
            } => {
                let child = self.machine.start_child(function, result, *site);
                Op::Spawn {
                    child: self.choice_id(child)?,
                    to: self.resumed_id(stop, result.clone())?,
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
    fn describe_new_locals(&mut self) -> Option<()> {
        let mut added = Vec::new();
        loop {
            let id = self.sent.locals + self.described.len() + added.len();
            let Some(local) = self.locals.get_index(id).cloned() else {
                self.described.append(&mut added);
                return Some(());
            };
            let op = match &*local {
                Local::Stop(stop) => self.describe_stop(stop)?,
                Local::Choice(ids) if ids.is_empty() => Op::Choice {
                    to: vec![id as LocalId],
                },
                Local::Choice(ids) => Op::Choice { to: ids.clone() },
            };
            let (holds, _) = channels_and_protocols(&self.things_held(&local));
            self.machine.fuel -= holds.len() as i64;
            added.push(format::Local { holds, op });
        }
    }

    /// The entries that the checker does not have yet.
    fn new_entries(&mut self) -> Tables {
        let (machine, sent) = (&self.machine, &self.sent);
        let channels = machine
            .channels
            .iter()
            .skip(sent.channels)
            .map(|(key, info)| format::Channel {
                buffer: info.buffer.kind,
                size: info.buffer.size,
                link: key.link(),
                pooled: matches!(key, ChannelKey::Pooled(..)),
            });
        let payloads = self.payloads[sent.payloads..].iter().map(|value| {
            let (holds, protocols) = channels_and_protocols(&held([value]));
            format::Payload {
                holds,
                protocols,
                ..Default::default()
            }
        });
        let sites = self.sites[sent.sites..].iter();
        let tables = Tables {
            sites: sites
                .map(|(site, _)| format::Site {
                    dynamic: site.mark == Some(Mark::Dynamic),
                })
                .collect(),
            links: machine.links[sent.links..].iter().cloned().collect(),
            channels: channels.collect(),
            payloads: payloads.collect(),
            states: std::mem::take(&mut self.described),
        };
        self.sent = Sent {
            locals: sent.locals + tables.states.len(),
            sites: self.sites.len(),
            links: machine.links.len(),
            channels: machine.channels.len(),
            payloads: self.payloads.len(),
        };
        tables
    }

    fn edge(&mut self, request: EdgeRequest) -> Option<EdgeAnswer> {
        let local = Rc::clone(&self.locals[request.state as usize]);
        let Local::Stop(stop) = &*local else {
            return None;
        };
        let to = if let Effect::Select {
            branches, paired, ..
        } = &stop.effect
        {
            let Branch { port, offer } = &branches[request.branch as usize];
            let value = match (offer, request.input) {
                (Offer::Put { .. }, input) => Value::Bool(input == Input::Signal(Signal::Done)),
                (Offer::Take, Input::Payload(id)) => self.payloads[id as usize].clone(),
                (Offer::Take, Input::Signal(_)) => Value::Nil,
                (Offer::Wait(value) | Offer::Default(value), _) => value.clone(),
            };
            self.resumed_id(
                stop,
                if *paired {
                    Value::vector(vec![value, port.clone()])
                } else {
                    value
                },
            )?
        } else {
            self.local_id(Local::Stop(Stop {
                effect: Effect::Abort,
                ..stop.clone()
            }))?
        };
        self.describe_new_locals()?;
        Some(EdgeAnswer { request, to })
    }

    fn slot(&mut self, request: SlotRequest) -> Option<SlotAnswer> {
        let local = Rc::clone(&self.locals[request.state as usize]);
        let Local::Stop(
            stop @ Stop {
                state: Some(state),
                effect: Effect::New(info),
                ..
            },
        ) = &*local
        else {
            return None;
        };
        let (channel, stops) =
            self.machine
                .resume_with_channel(state, info, likeness(stop), request.slot)?;
        let to = self.choice_id(Some(stops))?;
        self.describe_new_locals()?;
        Some(SlotAnswer {
            request,
            channel,
            to,
        })
    }

    fn matching(&mut self, request: MatchRequest) -> Option<MatchAnswer> {
        let payload = &self.payloads[request.payload as usize];
        let ways = self
            .machine
            .world
            .match_sorts(payload, request.protocol, &request.sorts)?;
        self.machine.fuel -= (ways.len() * request.sorts.len()) as i64;
        let outcome = |(sorts, known)| MatchOutcome {
            sorts,
            payload: Some(self.payload_id(known)),
        };
        Some(MatchAnswer {
            request,
            outcomes: ways.into_iter().map(outcome).collect(),
        })
    }

    fn answer(&mut self, requests: Requests) -> Answers {
        let host = self.machine.world.host;
        if requests.is_empty() {
            host.ask("pause", []);
        }
        for expansion in &requests.expansions {
            host.ask(
                "expand",
                [expansion.protocol.into(), Datum::of(&expansion.request)],
            );
        }
        let mut answers = Answers::default();
        let mut answer_all = || {
            for request in &requests.edges {
                answers.edges.push(self.edge(*request)?);
            }
            for request in &requests.slots {
                answers.slots.push(self.slot(*request)?);
            }
            for request in &requests.matches {
                answers.matches.push(self.matching(request.clone())?);
            }
            Some(())
        };
        let spent = answer_all().is_none();
        Answers {
            spent,
            tables: self.new_entries(),
            ..answers
        }
    }

    /// Gives `None` if the budget ran out before the body's first step.
    pub fn explore(&mut self, job: &Job, budget: usize) -> Result<Option<(Report, Checker)>> {
        let code = &self.machine.world.code;
        let lenient = code.unit(code.group(job.body).unit).dynamic;
        let sessions: Vec<_> = (0..)
            .take(job.protocols.len())
            .map(Value::Session)
            .collect();
        let stops = self.machine.start(
            &Value::closure(job.body, 0, job.captured.clone()),
            &sessions,
        );
        let Some(main) = self
            .choice_id(stops)
            .filter(|_| self.describe_new_locals().is_some())
        else {
            return Ok(None);
        };
        let program = Program {
            version: 1,
            session: job.premises.is_session,
            budget: Some(budget),
            reduce: job.reduce,
            elide: job.elide,
            lenient,
            leaves_parked: true,
            enqueues_at_close: true,
            lazy: true,
            main,
            tables: self.new_entries(),
        };
        let mut checker = Checker::new(job.protocols.clone(), program)?;
        loop {
            match checker.advance()? {
                Reply::Report(report) => return Ok(Some((report, checker))),
                Reply::Requests(requests) => checker.answer(self.answer(requests))?,
            }
        }
    }
}
