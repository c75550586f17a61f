//! Waits that are not channel operations: promises, futures, threads, latches and locks.
//!
//! They are followed only where there is no protocol. A session does not count a future as its own
//! process, and may use a wait that never ends to keep itself open. There they are assumptions.

use super::Machine;
use super::calls::Arguments;
use super::lost_code::Callee;
use super::notes::{Assumption, Flags, Why};
use super::state::State;
use crate::evaluate::code::{Handlers, Member, MemberKind};
use crate::evaluate::host::Class;
use crate::evaluate::value::{ChannelKind, Library, Tag, Traits, Value};

/// The function of clojure.core, and the methods, that interrupt a future, a thread or a task.
const CANCELLERS: &[&str] = &["cancel", "future-cancel", "interrupt", "shutdownNow"];

impl Machine<'_> {
    /// `name` is that of a member, or of a function of clojure.core.
    pub(super) fn note_canceller(&mut self, name: &str) {
        if CANCELLERS.contains(&name) {
            self.notes.flags |= Flags::CANCELS;
        }
    }

    /// True if the process is a future, a thread or a task, and the body may cancel one of those.
    pub(super) fn may_be_cancelled(&self, state: &State) -> bool {
        let result = state.result.as_own_channel();
        self.premises.cancels && result.is_some_and(|it| it.kind == ChannelKind::Wait)
    }

    /// True if the process runs on the thread of another, which a wait would hold up too.
    pub(super) fn holds_up_others(&self, state: &State) -> bool {
        self.holds_channel_lock(state) || self.is_in_model(state, "on-completer")
    }

    /// Notes a wait under a lock. A lock belongs to a thread, and a go block that parks leaves its
    /// thread, so no attempt can follow that.
    pub(super) fn note_held_locks(&mut self, state: &State, may_park: bool) {
        let in_locking = self.handlers(state).contains(Handlers::LOCK);
        let leaves_thread = may_park && state.is_go && (in_locking || !state.locks.is_empty());
        if in_locking || leaves_thread {
            self.notes.locked.insert(state.site());
        }
        if leaves_thread {
            self.notes.flags |= Flags::UNKNOWN_LOCK;
        }
    }

    /// `deref` of anything but an atom, and the functions that make and complete promises.
    pub(super) fn call_waiting(&mut self, state: State, name: &str, arguments: &[Value]) {
        let is_one_of = |tags: &[&str]| {
            let first = arguments.first();
            first.is_some_and(|it| tags.iter().any(|tag| it.inside(tag).is_some()))
        };
        match (name, arguments) {
            ("deref", _) if is_one_of(&["promise", "future", "CompletableFuture"]) => {
                self.call_helper(state, "promise.deref", arguments)
            }
            ("deref" | "force", [delay]) if delay.inside("Delay").is_some() => {
                self.call_helper(state, "Delay.deref", arguments)
            }
            ("deliver", _) if is_one_of(&["promise"]) => self.call_helper(state, name, arguments),
            ("realized?", _) if is_one_of(&["promise", "future"]) => {
                self.call_helper(state, name, arguments)
            }
            ("promise" | "future-call", _) if !self.premises.is_session => {
                self.call_helper(state, name, arguments)
            }
            _ => {
                let never_waits = |place| {
                    self.world
                        .classes
                        .is_surely(place, &[Class::REF, Class::DELAY])
                };
                if matches!((name, arguments), ("deref", [place]) if !never_waits(place)) {
                    self.assume(&state, Assumption::OutsideWait);
                }
                if matches!((name, arguments), ("deref" | "force", [it]) if self.may_be_delay(it)) {
                    self.note_outside_call(&state, Callee::Delay);
                }
                self.call_unknown(state, &Value::something(), arguments);
            }
        }
    }

    /// Enters or leaves `locking`. Few bodies wait inside one, so only a further attempt follows
    /// it.
    pub(super) fn use_monitor(&mut self, state: State, name: &str, object: &Value) {
        if name == "monitor-enter" && object.split_by_nil().yes.is_some() {
            self.may_throw(&state, Class::NULL_POINTER);
        }
        if name == "monitor-enter" && self.handlers(&state).contains(Handlers::LOCK) {
            self.notes.locked.insert(state.site());
        }
        let has_identity = object.as_own_channel().is_some()
            || ["Object", "atom", "volatile"]
                .iter()
                .any(|it| object.inside(it).is_some());
        if self.premises.follows_locks && has_identity {
            let lock = self.channel_of(object, ChannelKind::Plain);
            return self.call_helper(state, &format!("lock.{name}"), &[lock]);
        }
        self.notes.flags |= Flags::UNKNOWN_LOCK;
        self.give(state, Value::Nil);
    }

    /// The model of a constructor, of a static method, or of a method of an object that a model
    /// made.
    fn member_model(&mut self, member: &Member, arguments: &[Value]) -> Option<Value> {
        let owner = match (member.kind, arguments.first()) {
            (MemberKind::Instance, Some(Value::Boxed(boxed))) => match &boxed.tag {
                Tag::Model(name) => name.clone(),
                _ => return None,
            },
            (MemberKind::Constructor(class) | MemberKind::Static(class), _)
                if !self.premises.is_session =>
            {
                let info = self.world.classes.info(class);
                let is_wanted = match info.name.as_str() {
                    "clojure.lang.Delay" => {
                        arguments.iter().any(|it| it.has(Traits::CHANNEL))
                            || self.may_wait(arguments)
                    }
                    "java.lang.Object" => self.premises.follows_locks,
                    name => name.starts_with("java."),
                };
                is_wanted
                    .then_some(&info.name)?
                    .rsplit('.')
                    .next()?
                    .to_owned()
            }
            _ => return None,
        };
        self.world
            .model(Library::Model, &format!("{owner}.{}", member.name))
    }

    pub(super) fn call_member(&mut self, mut state: State, member: &Member, arguments: &[Value]) {
        if let Some(model) = self.member_model(member, arguments) {
            return self.invoke(state, &model, arguments, Arguments::Computed);
        }
        let classes = &self.world.classes;
        let is_message = |it| classes.is_surely(it, &[Class::STRING, Class::THROWABLE]);
        if matches!(member.kind, MemberKind::Constructor(class)
            if classes.extends(class, Class::THROWABLE) && !arguments.iter().all(is_message))
        {
            self.may_refuse_member(&state);
        }
        if member.kind == MemberKind::Instance {
            self.may_refuse_member(&state);
            if let Some((function, arguments)) = self.own_call(&member.name, arguments) {
                return self.invoke(state, &function, &arguments, Arguments::Computed);
            }
            if let Some(target) = arguments.first().filter(|it| it.is_unknown()) {
                let callee = Callee::Method(target.forgotten(), member.name.clone(), None);
                self.note_outside_call(&state, callee);
            }
        }
        // An object of a known class, such as `AtomicReference`, is taken not to be a future too.
        let suits = |it| it == Class::OBJECT || self.world.classes.extends(it, Class::FUTURE);
        let gets_future =
            state.instruction().may_get_future() && arguments[0].types().iter().any(suits);
        // `vswap!` expands to this call, by when a channel in its new value is already lost.
        let may_be_volatile = |it| self.world.classes.may_be(it, Class::VOLATILE);
        if member.name == "reset" && matches!(arguments, [target, _] if may_be_volatile(target)) {
            self.notes.flags |= Flags::CHANNELS_IN_ATOMS;
        }
        self.note_use_of(&member.name, self.is_mutation(member, arguments));
        state.has_slept |= member.name == "sleep";
        if state.instruction().is_java_wait() || gets_future {
            self.assume(&state, Assumption::OutsideWait);
        }
        let outcome = self.world.interop(member, arguments);
        // Java may call a function that it is given on the same thread, as `computeIfAbsent` does.
        if outcome.runs_code && self.may_wait_unseen(&outcome.lost) {
            self.assume(&state, Assumption::OutsideWait);
            self.note_hidden_waits(&outcome.lost);
        }
        if outcome.runs_code && !state.is_main {
            self.note_throwing_arguments(&state, &outcome.lost);
        }
        self.apply_outcome(state, outcome, Why::Interop);
    }
}
