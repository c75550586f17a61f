//! Puts, takes, `alts!` and `close!`, which all other uses of channels are modelled with.

use super::entry::Role;
use super::notes::{Assumption, Flags, Place, Why};
use super::state::{Branch, Effect, Offer, State};
use super::{Atoms, Machine};
use crate::check::format::program::Stage;
use crate::evaluate::code::{Handlers, Operation};
use crate::evaluate::host::Class;
use crate::evaluate::value::widen::Widening;
use crate::evaluate::value::{ChannelKind, Function, Library, MAX_SIZE, Shape, Traits, Value};

/// The most ports of an alts whose `:priority` is followed, since each adds a state.
const MAX_IN_ORDER: usize = 8;

/// How one of the functions that put or take behaves.
#[derive(Default)]
pub struct Manner {
    /// What it gives if it does not wait.
    pub default: Option<Value>,
    /// An interrupt can end it.
    pub blocking: bool,
    /// The put is already waiting, so a close does not fail it.
    pub parked: bool,
    pub stage: Stage,
    /// It is no operation of the user's.
    pub hidden: bool,
    /// What a report calls it, if not a put or a take.
    pub stands_for: Option<Operation>,
}

fn kind(port: &Value) -> Option<ChannelKind> {
    match port {
        Value::Channel(channel) => Some(channel.kind),
        _ => None,
    }
}

/// The function, or for a parking one its twin that a model may call.
fn callable(function: &Function) -> Value {
    match function.name.as_str() {
        "<!" => Value::function(Library::Model, "take"),
        ">!" => Value::function(Library::Model, "put"),
        name => Value::function(function.library, name),
    }
}

fn without_lazy_seqs(widening: &mut Widening, value: &Value) -> Value {
    match value {
        Value::Lazy(_) => widening.give_up(value),
        _ if value.has(Traits::LAZY) => value.map_parts(|part| without_lazy_seqs(widening, part)),
        _ => value.clone(),
    }
}

impl Machine<'_> {
    /// What another process gets to know of a value. A lazy seq's effects could happen on either
    /// side, and a value that keeps changing as it goes round has no loop variable to widen.
    pub(super) fn crossing(&mut self, state: &mut State, value: &Value, limit: usize) -> Value {
        self.notes.share_buffers(value);
        let value = state.share(value);
        let value = self.widening(state, |widening, _| without_lazy_seqs(widening, &value));
        if self.notes.is_varied(
            Place::Crossing(state.top.at(), state.site().origin),
            &value,
            limit,
        ) {
            return self.widening(state, |widening, _| widening.clip(&value, 0));
        }
        value
    }

    fn unknown_operation(
        &mut self,
        state: State,
        operation: Operation,
        values: &[Value],
        result: Value,
    ) {
        self.notes.loose_sites.insert((state.site(), operation));
        self.assume(&state, Assumption::OutsideChannel);
        if !state.is_main {
            self.notes.flags |= Flags::CHILD_WAITS_UNSEEN;
        }
        self.call_unfollowed(state, values, result, Why::UnknownChannel);
    }

    /// The branch as the checker will see it.
    fn prepare(
        &mut self,
        state: &mut State,
        operation: Operation,
        Branch { port, offer }: Branch,
    ) -> Branch {
        let put = match &offer {
            Offer::Put {
                value,
                parked,
                stage,
            } => Some((value, value.split_by_nil(), (*parked, *stage))),
            _ => None,
        };
        let is_timeout = kind(&port) == Some(ChannelKind::Timeout);
        let may_be_nil = put.as_ref().is_some_and(|(_, nil, _)| nil.yes.is_some());
        // An outsider may have linked an escaped channel to a monitor that then fails.
        let may_fail = || {
            port.as_own_channel()
                .map_or(!is_timeout, |own| self.aliases.may_have_escaped(own))
        };
        // A model takes a cell's content and puts it back, so only the take may throw.
        let refills_cell = put.is_some() && kind(&port) == Some(ChannelKind::Cell);
        if !self.handlers(state).is_empty() && (may_be_nil || (may_fail() && !refills_cell)) {
            self.may_throw(state, Class::THROWABLE);
        }
        self.note_role(&port, Role::Channel);
        let is_own = port.as_own_channel().is_some();
        if !is_own && !is_timeout {
            self.notes.loose_sites.insert((state.site(), operation));
        }
        let offer = match put {
            Some((_, nil, (parked, stage))) if is_own => {
                // Following every atom would keep every count that the program makes.
                let is_exact =
                    kind(&port) == Some(ChannelKind::Cell) && self.limits.atoms != Atoms::All;
                let limit = if is_exact {
                    MAX_SIZE
                } else {
                    self.limits.payloads
                };
                let value = nil.no.expect("a put of nil has been dealt with");
                Offer::Put {
                    value: self.crossing(state, &value, limit),
                    parked,
                    stage,
                }
            }
            Some((value, ..)) => {
                if is_timeout {
                    self.notes.flags |= Flags::TIMEOUTS_CARRY;
                }
                self.lose(state, std::slice::from_ref(value), Why::UnknownChannel);
                Offer::Wait(Value::some_boolean())
            }
            None if is_own => Offer::Take,
            // A timeout is an ordinary channel, so it gives only nil only if no one puts on any.
            None if is_timeout && !self.premises.timeouts_carry => Offer::Wait(Value::Nil),
            None => Offer::Wait(Value::anything()),
        };
        Branch { port, offer }
    }

    /// Notes a choice between a channel from outside and another port, and applies the premise.
    fn note_outside_choice(&mut self, branches: &mut Vec<Branch>) {
        let is_seen =
            |it: &Branch| it.port.as_own_channel().is_some() || it.port.has(Traits::TIMEOUT);
        if branches.iter().any(is_seen) && !branches.iter().all(is_seen) {
            self.notes.flags |= Flags::OUTSIDE_CHOICE;
            if self.premises.quiet_outsiders {
                branches.retain(is_seen);
            }
        }
    }

    fn select(
        &mut self,
        mut state: State,
        operation: Operation,
        mut branches: Vec<Branch>,
        manner: Manner,
    ) {
        let (handlers, site) = (self.handlers(&state), (state.site(), operation));
        let put = |branch: &Branch| match &branch.offer {
            Offer::Put { value, .. } => Some(value.clone()),
            _ => None,
        };
        let is_port = |it: &Branch| kind(&it.port).is_some() || it.port.is_unknown();
        if !branches.iter().all(is_port) || (!manner.hidden && self.may_reenter(&state, &branches))
        {
            // An alts throws only if it gets as far as the bad port.
            if matches!(&branches[..], [only] if !is_port(only) && only.port.has_known_form()) {
                return self.throw_surely(state, Class::ILLEGAL_ARGUMENT);
            }
            let values: Vec<_> = branches
                .iter()
                .flat_map(|it| put(it).into_iter().chain([it.port.clone()]))
                .collect();
            return self.unknown_operation(state, operation, &values, Value::anything());
        }
        if branches
            .iter()
            .filter_map(put)
            .any(|value| value.split_by_nil().no.is_none())
        {
            return match (handlers.contains(Handlers::CATCH), operation) {
                (true, Operation::Alts) => self.throw_surely(state, Class::THROWABLE),
                (true, _) => self.throw_surely(state, Class::ILLEGAL_ARGUMENT),
                (false, _) => self.stop(state, Effect::NilPut(site)),
            };
        }
        if manner.blocking && state.is_go {
            let Some(warned) = self.warn(state, Operation::BlockingInGo) else {
                return;
            };
            state = warned;
        }
        let is_bounded = manner.default.is_some()
            || manner.parked
            || branches.iter().any(|it| it.port.has(Traits::TIMEOUT));
        if !is_bounded && branches.iter().any(|it| it.port.as_own_channel().is_none()) {
            self.assume(&state, Assumption::OutsideChannel);
        }
        // A source no longer knows whether it has room.
        let fills_source =
            |it: &Branch| kind(&it.port) == Some(ChannelKind::Source) && put(it).is_some();
        if !manner.hidden && branches.iter().any(fills_source) {
            self.assume(&state, Assumption::OutsideChannel);
        }
        self.note_outside_choice(&mut branches);
        // With no session no check depends on an interrupt, so only code that expects one gets one.
        let interrupt = if self.premises.is_session {
            Handlers::CATCHES_INTERRUPT
        } else {
            Handlers::EXPECTS_INTERRUPT
        };
        if manner.blocking && handlers.contains(interrupt) {
            self.may_throw(&state, Class::INTERRUPTED);
        }
        let is_cell = kind(&branches[0].port) == Some(ChannelKind::Cell);
        if manner.stage.may_wait() && manner.default.is_none() && !is_cell {
            let may_park = !manner.blocking && !manner.hidden && operation != Operation::Wait;
            self.note_held_locks(&state, may_park);
        }
        // A poll may be repeated. So may a timed wait, which may also hold up the timer's thread.
        let is_repeated = state.has_slept || state.instruction().exit.is_some();
        let may_wait = (manner.default.is_none() || is_repeated) && !manner.parked;
        if may_wait && !is_cell && !manner.hidden && self.holds_up_others(&state) {
            self.assume(&state, Assumption::OutsideWait);
        }
        let mut branches: Vec<_> = branches
            .into_iter()
            .map(|it| self.prepare(&mut state, operation, it))
            .collect();
        if manner.blocking && !is_bounded && self.may_be_cancelled(&state) {
            branches.push(Branch {
                port: Value::Nil,
                offer: Offer::Interrupt,
            });
        }
        branches.extend(manner.default.map(|value| Branch {
            port: Value::keyword("default"),
            offer: Offer::Default(value),
        }));
        let site = (!manner.hidden && !is_cell).then_some(site);
        self.stop(
            state,
            Effect::Select {
                site,
                branches,
                paired: operation == Operation::Alts,
            },
        );
    }

    pub(super) fn take(&mut self, state: State, function: &Function, port: &Value, manner: Manner) {
        // A poll of such a port that misses leaves a taker behind.
        if port.inside("port").is_some() && function.name != "poll!" {
            return self.call_helper(state, "take-wrapped", &[callable(function), port.clone()]);
        }
        if let (Some(inputs), None) = (port.inside("multiplex"), &manner.default) {
            let arguments = [inputs.clone(), Value::Bool(manner.blocking)];
            return self.call_helper(state, "take-multiplexed", &arguments);
        }
        let branch = Branch {
            port: port.clone(),
            offer: Offer::Take,
        };
        let operation = manner.stands_for.unwrap_or(Operation::Take);
        self.select(state, operation, vec![branch], manner);
    }

    /// A transducer with no state is applied first, by a model that calls `function` again. If it
    /// gives one output, that is an ordinary put. Any other put through a transducer has stages.
    pub(super) fn put(
        &mut self,
        state: State,
        function: &Function,
        port: &Value,
        value: &Value,
        manner: Manner,
    ) {
        if port.inside("port").is_some() {
            return self.call_helper(
                state,
                "put-wrapped",
                &[callable(function), port.clone(), value.clone()],
            );
        }
        if let Some(reply) = self.reply_channel(port, value).filter(|_| !manner.hidden) {
            let arguments = [callable(function), port.clone(), value.forgotten(), reply];
            return self.call_helper(state, "caller.request", &arguments);
        }
        let transducer = self
            .transducer(port)
            .filter(|_| manner.stage.may_wait() && !value.is_nil());
        let (stage, value) = match (
            transducer,
            value.inside("transformed"),
            value.inside("untransformed"),
        ) {
            (_, Some(output), _) => (Stage::Whole, output),
            (_, _, Some(input)) => (Stage::Reserve, input),
            (None, ..) => (manner.stage, value),
            (Some(how), ..) if how.inside("transducing").is_some() => (Stage::Reserve, value),
            (Some(how), ..) => {
                let arguments = [callable(function), port.clone(), how, value.clone()];
                return self.call_helper(state, "put-through", &arguments);
            }
        };
        let offer = Offer::Put {
            value: value.clone(),
            parked: manner.parked,
            stage,
        };
        self.select(
            state,
            manner.stands_for.unwrap_or(Operation::Put),
            vec![Branch {
                port: port.clone(),
                offer,
            }],
            manner,
        );
    }

    /// Takes from a channel, or puts as `[channel value]`. Gives nil if nothing else can happen.
    pub(super) fn try_late(&mut self, state: State, port: &Value) {
        let (port, offer) = match port.parts() {
            [port, value] => {
                let stage = self
                    .transducer(port)
                    .map_or(Stage::Whole, |_| Stage::Reserve);
                (
                    port,
                    Offer::Put {
                        value: value.clone(),
                        parked: false,
                        stage,
                    },
                )
            }
            _ => (port, Offer::Take),
        };
        let own = Branch {
            port: port.clone(),
            offer,
        };
        let branches = vec![
            own,
            Branch {
                port: Value::Nil,
                offer: Offer::GiveUp,
            },
        ];
        self.stop(
            state,
            Effect::Select {
                site: None,
                branches,
                paired: false,
            },
        );
    }

    /// Polling each port in turn stands for `:priority` only if no branch can throw or be refused.
    fn can_try_in_order(&self, branches: &[Branch]) -> bool {
        let is_simple = |Branch { port, offer }: &Branch| {
            kind(port).is_some()
                && !matches!(offer, Offer::Put { value, .. } if value.split_by_nil().yes.is_some())
        };
        !self.premises.is_session
            && self.links.is_empty()
            && (2..=MAX_IN_ORDER).contains(&branches.len())
            && branches.iter().all(is_simple)
    }

    pub(super) fn alts(&mut self, state: State, arguments: &[Value], blocking: bool) {
        let options = match &arguments[1..] {
            [map] => map.shaped(Shape::is_map).map(|map| &map.parts[..]),
            pairs => Some(pairs)
                .filter(|it| it.len() % 2 == 0 && it.iter().step_by(2).all(Value::is_keyword)),
        };
        let ports = arguments[0].as_sequence().or(arguments[0]
            .shaped(|it| it == Shape::Set)
            .map(|set| &set.parts[..]));
        let (Some(options), Some(ports)) = (options, ports) else {
            return self.unknown_operation(
                state,
                Operation::Alts,
                arguments,
                Value::some(&[Class::VECTOR]),
            );
        };
        if ports.is_empty() {
            return self.throw_surely(state, Class::ASSERTION_ERROR);
        }
        let mut branches = Vec::new();
        for port in ports {
            let Some(put) = port.shaped(Shape::is_vector) else {
                branches.push(Branch {
                    port: port.clone(),
                    offer: Offer::Take,
                });
                continue;
            };
            let [port, value] =
                [0, 1].map(|index| put.parts.get(index).cloned().unwrap_or_default());
            let stage = self
                .transducer(&port)
                .map_or(Stage::Whole, |_| Stage::Reserve);
            branches.push(Branch {
                port,
                offer: Offer::Put {
                    value,
                    parked: false,
                    stage,
                },
            });
        }
        let option = |key| {
            let pair = options
                .chunks(2)
                .rfind(|it| it[0].as_keyword() == Some(key));
            pair.map(|pair| pair[1].clone())
        };
        if option("priority") == Some(Value::Bool(true))
            && arguments[0].as_sequence().is_some()
            && self.can_try_in_order(&branches)
        {
            let default = Value::vector(option("default").into_iter().collect());
            let arguments = [
                Value::vector(ports.to_vec()),
                default,
                Value::Bool(blocking),
            ];
            return self.call_helper(state, "alts-in-order", &arguments);
        }
        let manner = Manner {
            default: option("default"),
            blocking,
            ..Manner::default()
        };
        self.select(state, Operation::Alts, branches, manner);
    }

    pub(super) fn close(&mut self, mut state: State, port: &Value, hidden: bool) {
        if let Some(parts) = port.inside("port") {
            return self.close(state, &parts.parts()[0], hidden);
        }
        let site = (state.site(), Operation::Close);
        if kind(port) == Some(ChannelKind::Timeout) {
            let Some(warned) = self.warn(state, Operation::ClosedTimeout) else {
                return;
            };
            state = warned;
        }
        if port.as_own_channel().is_some() {
            self.stop(
                state,
                Effect::Close {
                    site: (!hidden).then_some(site),
                    port: port.clone(),
                },
            );
        } else if port.has_known_form() {
            self.throw_surely(state, Class::ILLEGAL_ARGUMENT);
        } else {
            self.note_role(port, Role::Channel);
            self.notes.loose_sites.insert(site);
            self.may_throw(&state, Class::THROWABLE);
            self.lose(&mut state, std::slice::from_ref(port), Why::UnknownChannel);
            self.give(state, Value::Nil);
        }
    }
}
