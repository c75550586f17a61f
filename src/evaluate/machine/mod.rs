//! Runs one process on abstract values, down every path, as far as its next effects.
//!
//! An *effect* is a step that the checker must perform, such as a put or a spawn. All other steps
//! are silent. A *run* is one stretch of silent steps: it starts from one state, and ends with the
//! `Stop`s that the process can reach.
//!
//! Each rule takes a state by value, and hands its successors back with `proceed`, `queue` or
//! `stop`. A rule that hands back nothing ends that path.

mod callers;
mod calls;
mod channels;
mod contracts;
mod core_calls;
mod counting;
mod dispatch;
mod endings;
mod entry;
mod flow;
mod haste;
mod helpers;
mod lazy;
mod limits;
mod loaded;
mod lost_code;
mod monitors;
mod names;
mod notes;
mod premises;
mod processes;
mod select;
mod signs;
mod state;
mod step;
mod summary;
mod throws;
mod transducers;
mod vars;
mod waits;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use channels::{ChannelInfo, ChannelKey};
pub use entry::{Surroundings, Uses};
pub use limits::{Atoms, Limits};
pub use notes::{Assumption, Escape, Flags, Notes, Thing, Why};
pub use premises::{Following, Premises, Stalling};
pub use state::{Branch, Effect, Offer, Site, State, Stop};

use super::code::{At, Handlers, Name};
use super::host::{Class, Handle};
use super::library::{Memo, World};
use super::value::{Aliases, Value};
use crate::check::format::program::Link;
use endings::{Endings, Node};
use state::{Frame, Process};

pub type IndexSet<T> = indexmap::IndexSet<T, FxBuildHasher>;
pub type IndexMap<K, V> = indexmap::IndexMap<K, V, FxBuildHasher>;

/// core.async throws if more operations than this wait at one end of a channel.
pub const MAX_WAITING: usize = 1024;

/// How many steps pass before the host gets a chance to cancel.
const STEPS_BETWEEN_PAUSES: i64 = 1 << 16;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Purpose {
    #[default]
    Process,
    /// Finds out whether computing a lazy seq has effects.
    Speculation,
    /// Finds out what a call on data gives.
    Summary,
}

#[derive(Default)]
struct Run {
    purpose: Purpose,
    /// The run is a speculation or inside one, so what it meets may never happen.
    is_hypothetical: bool,
    /// The speculation does not count starting a process as an effect.
    may_spawn: bool,
    /// The handlers around the call that is being summarised.
    outer_handlers: Handlers,
    next: Option<State>,
    todo: Vec<(State, Node)>,
    seen: FxHashMap<State, Node>,
    /// The queued state from which the current path has come.
    current: Node,
    /// Kept only by a speculation.
    endings: Option<Endings>,
    /// How many states have been queued.
    queued: usize,
    crowds: FxHashMap<(At, Option<At>), flow::Crowd>,
    stops: IndexSet<Stop>,
    summary: summary::Summary,
}

impl Run {
    fn next_state(&mut self) -> Option<State> {
        self.next.take().or_else(|| {
            let (state, node) = self.todo.pop()?;
            self.current = node;
            Some(state)
        })
    }
}

pub struct Machine<'w> {
    pub world: &'w World<'w>,
    pub premises: Premises,
    pub limits: Limits,
    pub notes: Notes,
    pub aliases: Aliases,
    pub channels: IndexMap<ChannelKey, ChannelInfo>,
    pub links: IndexSet<Link>,
    pub names: names::Names,
    /// The run gives up once one place has started more different processes than this.
    pub most_spawns: usize,
    /// The steps that are left.
    pub fuel: i64,
    fuel_at_start: i64,
    /// The current run gives up when the fuel falls below this.
    reserve: i64,
    next_pause: i64,
    run: Run,
    summaries: summary::Summaries,
    var_values: FxHashMap<std::rc::Rc<Name>, Value>,
    /// The loaded functions that only compute on data, and have been followed.
    opened: FxHashSet<Value>,
    /// Whether the functions in a value may wait.
    waiting: FxHashMap<Value, bool>,
    /// The same for one loaded function.
    waiting_code: Memo<Handle, bool>,
    /// Whether a loaded function may set a var or change dispatch.
    changing_code: Memo<Handle, bool>,
}

impl<'w> Machine<'w> {
    pub fn new(world: &'w World<'w>, premises: Premises, limits: Limits, steps: usize) -> Self {
        let fuel = steps as i64;
        Self {
            world,
            aliases: Aliases::new(premises.aliases),
            premises,
            limits,
            notes: Notes::default(),
            channels: IndexMap::default(),
            links: IndexSet::default(),
            names: names::Names::default(),
            most_spawns: usize::MAX,
            fuel,
            fuel_at_start: fuel,
            reserve: 0,
            next_pause: fuel - STEPS_BETWEEN_PAUSES,
            run: Run::default(),
            summaries: summary::Summaries::default(),
            var_values: FxHashMap::default(),
            opened: FxHashSet::default(),
            waiting: FxHashMap::default(),
            waiting_code: Memo::default(),
            changing_code: Memo::default(),
        }
    }

    pub fn steps_taken(&self) -> usize {
        (self.fuel_at_start - self.fuel) as usize
    }

    /// Lowers the most steps that are taken in all.
    pub fn limit_steps(&mut self, steps: usize) {
        self.reserve = self.reserve.max(self.fuel_at_start - steps as i64);
    }

    /// Does a run, inside the current one. Gives it back finished, unless the fuel ran out.
    fn perform(&mut self, run: Run, start: impl FnOnce(&mut Self)) -> Option<Run> {
        let outer = std::mem::replace(&mut self.run, run);
        start(self);
        while self.fuel >= self.reserve {
            let Some(state) = self.run.next_state() else {
                break;
            };
            self.fuel -= 1 + self.world.unpaid_steps.take();
            if self.fuel < self.next_pause {
                self.next_pause = self.fuel - STEPS_BETWEEN_PAUSES;
                self.world.host.ask("pause", []);
            }
            self.step(state);
        }
        let finished = std::mem::replace(&mut self.run, outer);
        (self.fuel >= self.reserve).then_some(finished)
    }

    /// The stops that a process can reach silently, once `start` has set it going.
    fn settle(&mut self, start: impl FnOnce(&mut Self)) -> Option<IndexSet<Stop>> {
        self.perform(Run::default(), start).map(|run| run.stops)
    }

    /// The first state of a process that calls the closure `function`, which must fit `arguments`.
    fn first_state(&self, function: &Value, arguments: &[Value], context: Site) -> State {
        let Value::Closure(closure) = function else {
            unreachable!("a process starts with a closure")
        };
        let group = self.world.code.group(closure.group);
        let arity = group
            .arity_for(closure.index, arguments.len())
            .expect("the arguments fit");
        Process::starting_in(Frame::new(
            &group, arity, function, arguments, context, false,
        ))
    }

    /// Starts the body.
    pub fn start(&mut self, body: &Value, arguments: &[Value]) -> Option<IndexSet<Stop>> {
        let body = &self.world.classes.as_held(body);
        self.note_assignments(body);
        let mut state = match self.followed_vars() {
            vars if vars.is_empty() => self.first_state(body, arguments, Site::default()),
            vars => {
                let arguments = [Value::vector(vars), body.clone()];
                self.first_state(&self.helper("with-vars"), &arguments, Site::default())
            }
        };
        state.is_main = true;
        self.settle(|machine| machine.proceed(state))
    }

    /// Starts the process of a spawn. It puts its value on the channel `result`, if that is not
    /// nil.
    pub fn start_child(
        &mut self,
        function: &Value,
        result: &Value,
        site: Site,
        is_go: bool,
    ) -> Option<IndexSet<Stop>> {
        let mut state = self.first_state(&self.helper("run"), std::slice::from_ref(function), site);
        (state.result, state.is_go) = (result.clone(), is_go);
        state.may_stall = self.may_stall(site);
        self.settle(|machine| machine.proceed(state))
    }

    /// Goes on after an effect that gave `value`.
    pub fn resume(&mut self, state: &State, value: Value) -> Option<IndexSet<Stop>> {
        self.settle(|machine| machine.give(state.clone(), value))
    }

    /// `resume` after a take from `port`. The value is the message, or for `alts!` a pair with it.
    pub fn resume_taking(
        &mut self,
        state: &State,
        port: &Value,
        message: &Value,
        value: Value,
    ) -> Option<IndexSet<Stop>> {
        // A signal, or the value of another process, is no message that anyone would miss.
        let is_message = matches!(port, Value::Channel(it) if it.kind.is_ordinary())
            && !matches!(message, Value::Bool(_))
            && !state.result.is_nil()
            && !state.top.arity.is_model;
        let mut state = state.clone();
        state.taken = is_message.then(|| (message.clone(), state.site()));
        self.settle(|machine| machine.give(state, value))
    }

    /// Runs the instruction again, after a warning.
    pub fn resume_warned(&mut self, state: &State) -> Option<IndexSet<Stop>> {
        self.settle(|machine| machine.proceed(state.clone()))
    }

    /// Goes on after a wait that only cancelling its task could end.
    pub fn resume_interrupted(&mut self, state: &State) -> Option<IndexSet<Stop>> {
        self.assume(state, Assumption::OutsideWait);
        self.resume_throwing(state, Class::INTERRUPTED)
    }

    /// Goes on after an effect that threw.
    pub fn resume_throwing(&mut self, state: &State, class: Class) -> Option<IndexSet<Stop>> {
        self.settle(|machine| machine.throw_surely(state.clone(), class))
    }
}
