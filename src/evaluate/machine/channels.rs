//! The functions of core.async and entente.async, and the making and linking of channels.

use super::calls::Arguments;
use super::entry::Role;
use super::notes::{Flags, Why};
use super::select::Manner;
use super::state::{Branch, Effect, Offer, Site, State, Stop};
use super::{IndexSet, Machine, Purpose};
use crate::check::format::program::{
    Amount, Buffer, ChannelId, Filling, Link, LinkId, ProtocolId, Stage,
};
use crate::evaluate::code::Operation;
use crate::evaluate::host::Class;
use crate::evaluate::value::{
    BufferShape, Channel, ChannelKind, Function, Library, Tag, Traits, Value,
};

/// The functions that have a rule here. The others that are known have a model.
pub const RULES: &[&str] = &[
    "<!",
    "<!!",
    ">!",
    ">!!",
    "alts!",
    "alts!!",
    "buffer",
    "chan",
    "close!",
    "dropping-buffer",
    "go",
    "io-thread",
    "link",
    "monitor",
    "offer!",
    "poll!",
    "promise-chan",
    "sliding-buffer",
    "thread",
    "thread-call",
    "timeout",
];

/// These start no process, so core.async's own are followed in a session too.
const QUIET_MODELS: &[&str] = &[
    "tap",
    "untap",
    "untap-all",
    "sub",
    "unsub",
    "unsub-all",
    "admix",
    "unmix",
    "unmix-all",
    "toggle",
    "solo-mode",
    "map<",
    "map>",
    "filter>",
    "remove>",
];

#[derive(PartialEq, Eq, Hash)]
pub enum ChannelKey {
    /// The channel that a `k` gives for this link.
    Pair(LinkId),
    /// The nth channel of those that one place makes. The number is a hash of the process's state.
    Pooled(u64, ChannelInfo, u32),
    /// The channel that stands for this var, lock, monitor or argument.
    Of(Value),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ChannelInfo {
    pub kind: ChannelKind,
    pub buffer: BufferShape,
    /// These two are for an attempt that counts.
    pub unknown_size: Option<Amount>,
    pub starts_with: Option<Filling>,
    /// Where it was made.
    pub site: Site,
    /// Nil, or `[transducer handler]`, or the handle of a transducer that has been started.
    pub transducer: Value,
    /// Why it is out of sight from the start, if it is.
    pub escapes: Option<Why>,
}

impl ChannelKey {
    pub fn link(&self) -> Option<LinkId> {
        match self {
            Self::Pair(link) => Some(*link),
            Self::Pooled(..) | Self::Of(_) => None,
        }
    }
}

impl ChannelInfo {
    pub(super) fn new(kind: ChannelKind, buffer: BufferShape) -> Self {
        Self {
            kind,
            buffer,
            unknown_size: None,
            starts_with: None,
            site: Site::default(),
            transducer: Value::Nil,
            escapes: None,
        }
    }
}

/// The shape of a buffer argument, if that is known.
pub(super) fn buffer_shape(buffer: &Value) -> Option<BufferShape> {
    match buffer {
        Value::Nil => Some(BufferShape::default()),
        Value::Int(size @ 1..0x7fff_ffff, _) => Some(BufferShape {
            kind: Buffer::Fixed,
            size: *size as u64,
        }),
        Value::Boxed(boxed) => match boxed.tag {
            Tag::Buffer(shape) => Some(shape).filter(|it| it.size > 0),
            _ => None,
        },
        _ => None,
    }
}

impl Machine<'_> {
    pub const ASYNC_RULES: &'static [&'static str] = RULES;

    pub(super) fn call_async(&mut self, state: State, function: &Function, arguments: &[Value]) {
        let (name, is_ours) = (
            function.name.as_str(),
            function.library == Library::EntenteAsync,
        );
        let manner = || Manner {
            default: matches!(name, "poll!" | "offer!").then_some(Value::Nil),
            blocking: name.ends_with("!!"),
            ..Manner::default()
        };
        let is_outsider = self.premises.is_session && !is_ours && !QUIET_MODELS.contains(&name);
        // Only a go block's own compiler makes these work, and only where it sees their names.
        let (arity, here) = (&state.top.arity, state.instruction());
        let is_rewritten = (arity.is_go || arity.is_model)
            && here.async_callee() == Some(name)
            && !here.written.as_ref().is_some_and(|it| it.is_verbatim);
        match (name, arguments) {
            ("<!" | ">!" | "alts!", _) if !is_rewritten => {
                if let Some(state) = self.warn(state, Operation::ParkingOutsideGo) {
                    self.throw_surely(state, Class::ASSERTION_ERROR);
                }
            }
            ("<!" | "<!!" | "poll!", [port]) => self.take(state, function, port, manner()),
            (">!" | ">!!" | "offer!", [port, value]) => {
                self.put(state, function, port, value, manner())
            }
            // Only some versions of core.async take the options as a map here.
            ("alts!!", [_, _]) if !is_ours => {
                self.call_unfollowed(state, arguments, Value::anything(), Why::Unmodelled)
            }
            // Only Entente's own take nil for no callback.
            ("put!", [_, _, Value::Nil, ..]) | ("take!", [_, Value::Nil, ..])
                if !is_ours && !arity.is_model =>
            {
                self.call_unfollowed(state, arguments, Value::anything(), Why::Unmodelled)
            }
            ("alts!" | "alts!!", [_, ..]) => self.alts(state, arguments, name == "alts!!"),
            ("close!", [port]) => self.close(state, port, false),
            ("link", [_, _, _, _] | [_, _, _, _, _]) => self.link(state, arguments),
            ("monitor", [protocol, options @ ..]) => self.monitor(state, protocol, options),
            ("buffer", [size]) => self.make_buffer(state, Buffer::Fixed, size),
            ("dropping-buffer", [size]) => self.make_buffer(state, Buffer::Dropping, size),
            ("sliding-buffer", [size]) => self.make_buffer(state, Buffer::Sliding, size),
            ("timeout", [milliseconds]) => {
                if !self
                    .world
                    .classes
                    .is_surely(milliseconds, Class::FIXED_INTEGERS)
                {
                    self.may_throw(&state, Class::THROWABLE);
                }
                self.new_channel(
                    state,
                    ChannelInfo::new(ChannelKind::Timeout, BufferShape::default()),
                );
            }
            ("promise-chan", _) if arguments.len() <= 2 => {
                let shape = BufferShape {
                    kind: Buffer::Promise,
                    size: 1,
                };
                self.make_channel(state, Some(shape), None, arguments, false);
            }
            ("chan", _) if arguments.len() <= 3 => self.chan(state, arguments, is_ours),
            // In a session, what core.async's own functions start is an outsider.
            ("go" | "thread" | "io-thread" | "thread-call", [_, ..]) if is_outsider => {
                self.call_unfollowed(state, arguments, Value::anything(), Why::Outsider);
            }
            ("go" | "thread" | "io-thread" | "thread-call", [body, ..]) => {
                self.start_process(state, body)
            }
            _ if RULES.contains(&name) && (name != "chan" || !is_ours) => {
                self.throw_surely(state, Class::ARITY_EXCEPTION);
            }
            _ => match self.world.model(Library::EntenteAsync, name) {
                _ if is_outsider => {
                    self.call_unfollowed(state, arguments, Value::anything(), Why::Outsider)
                }
                Some(model) => self.invoke(state, &model, arguments, Arguments::Computed),
                None => self.call_unfollowed(state, arguments, Value::anything(), Why::Unmodelled),
            },
        }
    }

    /// Once a buffer object is seen to be shared, every channel that is given one escapes.
    fn make_buffer(&mut self, state: State, kind: Buffer, size: &Value) {
        self.note_role(size, Role::Count);
        match buffer_shape(size)
            .filter(|_| size.as_int().is_some() && !self.premises.shared_buffers)
        {
            Some(shape) => self.give(
                state,
                Value::boxed(Tag::Buffer(BufferShape { kind, ..shape }), Value::Nil),
            ),
            None => {
                self.may_throw(&state, Class::THROWABLE);
                // Counting would take an unknown for a number, so there the buffer keeps its kind.
                let tag = match self.premises.shared_buffers {
                    true => Tag::Model("buffer".into()),
                    false => Tag::Buffer(BufferShape { kind, size: 0 }),
                };
                let buffer = match self.premises.counts {
                    true => Value::boxed(tag, size.frozen()),
                    false => Value::something(),
                };
                self.give(state, buffer);
            }
        }
    }

    /// The arguments are those of `a/chan`: a buffer, a transducer and a handler.
    pub(super) fn chan(&mut self, state: State, arguments: &[Value], is_linkable: bool) {
        let (buffer, transducing) = arguments.split_first().unwrap_or((&Value::Nil, &[]));
        self.note_role(buffer, Role::Count);
        if buffer.has(Traits::BUFFER) {
            self.pay_for_search(&state, Traits::BUFFER);
            if state.holds_elsewhere(buffer) {
                self.notes.flags |= Flags::SHARED_BUFFERS;
            }
        }
        let (kind, size) = match buffer {
            Value::Boxed(boxed) => match boxed.tag {
                Tag::Buffer(shape) => (shape.kind, &boxed.content),
                _ => (Buffer::Fixed, buffer),
            },
            _ => (Buffer::Fixed, buffer),
        };
        let unknown_size = self.unknown_size(size, state.site());
        let shape = unknown_size
            .map(|_| BufferShape { kind, size: 1 })
            .or(buffer_shape(buffer));
        self.make_channel(state, shape, unknown_size, transducing, is_linkable);
    }

    /// A transducer is applied by whoever puts, and not always when the real one is. One that may
    /// have state, hold a channel, end early or add at the end needs a fixed buffer.
    fn make_channel(
        &mut self,
        mut state: State,
        shape: Option<BufferShape>,
        unknown_size: Option<Amount>,
        transducing: &[Value],
        is_linkable: bool,
    ) {
        let transducer = transducing.first().filter(|it| !it.is_nil());
        let how = [0, 1].map(|index| {
            transducing
                .get(index)
                .map(Value::frozen)
                .unwrap_or_default()
        });
        let is_apart = !how.iter().any(|it| it.has(Traits::CHANNEL | Traits::LAZY));
        let is_followed =
            is_apart && transducer.is_none_or(|it| self.world.transducer_expands(it).is_some());
        let may_start = match is_apart {
            true => !is_followed && !how[0].is_plain(),
            false => self.may_transduce_with_channels(&how),
        };
        if let Some(shape) =
            shape.filter(|it| may_start && it.kind == Buffer::Fixed && unknown_size.is_none())
        {
            let arguments = [&[Value::long(shape.size as i64)], &how[..]].concat();
            return self.call_helper(state, "transducing-chan", &arguments);
        }
        if unknown_size.is_some()
            || shape.is_none_or(|shape| {
                transducer.is_some() && (!is_followed || shape.kind == Buffer::None)
            })
        {
            self.may_throw(&state, Class::THROWABLE);
        }
        let kind = if is_linkable && transducer.is_none() {
            ChannelKind::Linkable
        } else {
            ChannelKind::Plain
        };
        let mut info = ChannelInfo::new(kind, shape.unwrap_or_default());
        info.unknown_size = unknown_size;
        if is_followed {
            info.transducer = transducer.map_or(Value::Nil, |_| Value::vector(how.to_vec()));
            info.escapes = shape.is_none().then_some(Why::UnknownBuffer);
        } else {
            self.lose(&mut state, transducing, Why::Transducer);
            info.escapes = Some(Why::Transducer);
        }
        self.new_channel(state, info);
    }

    /// The one-slot channel that belongs to `owner`. It is the same for every process.
    pub(super) fn channel_of(&mut self, owner: &Value, kind: ChannelKind) -> Value {
        let info = ChannelInfo::new(kind, buffer_shape(&Value::long(1)).unwrap_or_default());
        let id = self
            .channels
            .insert_full(ChannelKey::Of(owner.clone()), info)
            .0 as ChannelId;
        Value::Channel(Channel { id, kind })
    }

    /// Goes on after a put or a take through a transducer that has work left to do, if this is one.
    /// `closed` says that the channel was, and `given` is what the operation gives.
    pub fn resume_transducing(
        &mut self,
        stop: &Stop,
        branch: usize,
        closed: bool,
        given: &Value,
    ) -> Option<Option<IndexSet<Stop>>> {
        let Effect::Select {
            site,
            branches,
            paired,
        } = &stop.effect
        else {
            return None;
        };
        let Branch { port, offer } = &branches[branch];
        let how = self.transducer(port)?;
        let (model, more) = match offer {
            Offer::Put {
                value,
                stage: Stage::Reserve,
                ..
            } if !closed => ("after-put", vec![value.clone(), given.clone()]),
            Offer::Take if closed && site.is_some() && how.inside("transducing").is_some() => {
                ("after-close", vec![Value::Bool(*paired)])
            }
            _ => return None,
        };
        let (state, arguments) = (
            stop.state.clone()?,
            [vec![port.clone(), how], more].concat(),
        );
        Some(self.settle(|machine| machine.call_helper(state, model, &arguments)))
    }

    pub(super) fn transducer(&self, port: &Value) -> Option<Value> {
        let (_, info) = self
            .channels
            .get_index(port.as_own_channel()?.id as usize)?;
        Some(info.transducer.clone()).filter(|it| !it.is_nil())
    }

    /// Stops to make a channel. That is no effect which laziness could move, so a speculation goes
    /// on.
    pub(super) fn new_channel(&mut self, state: State, info: ChannelInfo) {
        if self.run.purpose == Purpose::Speculation {
            return self.give(
                state,
                Value::Channel(Channel {
                    id: ChannelId::MAX,
                    kind: info.kind,
                }),
            );
        }
        let site = state.site();
        self.stop(state, Effect::New(ChannelInfo { site, ..info }));
    }

    /// Goes on with the channel number `index` of those that a stop may make. `likeness` is the
    /// same for stops that differ only in which channels they hold.
    pub fn resume_with_channel(
        &mut self,
        state: &State,
        info: &ChannelInfo,
        likeness: u64,
        index: u32,
    ) -> Option<(ChannelId, IndexSet<Stop>)> {
        let key = ChannelKey::Pooled(likeness, info.clone(), index);
        let id = self.channels.insert_full(key, info.clone()).0 as ChannelId;
        self.name_buffer(id);
        let channel = Value::Channel(Channel {
            id,
            kind: info.kind,
        });
        // A loop of unknown length could hold ever more channels. One that is given up is free
        // again.
        let is_excess = index as usize > self.limits.pooled
            && state.frames().any(|frame| !frame.undecided.is_empty());
        if is_excess {
            self.notes.flags |= Flags::CUT_SHORT;
        }
        let stops = self.settle(|machine| {
            let mut state = state.clone();
            if let Some(why) = is_excess.then_some(Why::Widened).or(info.escapes) {
                machine.lose(&mut state, std::slice::from_ref(&channel), why);
            }
            machine.give(
                state,
                if is_excess {
                    Value::something()
                } else {
                    channel
                },
            );
        });
        Some((id, stops?))
    }

    fn link_between(&self, protocol: ProtocolId, roles: &[Value]) -> Option<Link> {
        let [from, to] = roles else { return None };
        Some(Link {
            protocol,
            from: self.world.role_name(from)?,
            to: self.world.role_name(to)?,
        })
    }

    fn pair_channel(&mut self, protocol: ProtocolId, roles: &[Value]) -> Option<Channel> {
        let link = self.link_between(protocol, roles)?;
        let shape = self.world.ask(
            "buffer",
            [
                protocol.into(),
                link.from.as_str().into(),
                link.to.as_str().into(),
            ],
        );
        let kind = serde_json::from_value(shape.some()?.at(0).text().into()).ok()?;
        let info = ChannelInfo::new(
            ChannelKind::Plain,
            BufferShape {
                kind,
                size: shape.at(1).int() as u64,
            },
        );
        let key = ChannelKey::Pair(self.links.insert_full(link).0 as LinkId);
        Some(Channel {
            kind: info.kind,
            id: self.channels.insert_full(key, info).0 as ChannelId,
        })
    }

    /// `(k from to)`.
    pub(super) fn session_channel(&mut self, state: State, protocol: ProtocolId, roles: &[Value]) {
        match self.pair_channel(protocol, roles) {
            Some(channel) => self.give(state, Value::Channel(channel)),
            None => {
                let values = [&[Value::Session(protocol)], roles].concat();
                self.call_unfollowed(state, &values, Value::something(), Why::UnknownRole);
            }
        }
    }

    /// `(a/link channel from to k)`.
    fn link(&mut self, state: State, arguments: &[Value]) {
        let port = arguments[0].clone();
        if let (
            Value::Channel(Channel {
                id,
                kind: ChannelKind::Linkable,
            }),
            Value::Session(protocol),
        ) = (&port, &arguments[3])
        {
            if let Some(link) = self.link_between(*protocol, &arguments[1..3]) {
                self.may_throw(&state, Class::THROWABLE);
                self.notes.linked.insert(*id);
                let link = self.links.insert_full(link).0 as LinkId;
                return self.stop(state, Effect::Link { port, link });
            }
        }
        self.call_unfollowed(state, arguments, port, Why::UnknownLink);
    }
}
