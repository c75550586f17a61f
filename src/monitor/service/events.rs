//! What a host and the monitor of a service say to each other.

use crate::Error;
use crate::monitor::Verdicts;
use crate::protocol::{Action, FRESH, Halt, KEY, SortId, Store, Term};

/// The id of an open run. It is given to another run once this one has ended.
pub type RunId = u32;

/// The run of the protocol itself, outside any `per-key`.
pub const ROOT: RunId = 0;

/// Stands for any channel that no `via` has linked.
pub const SHARED: u32 = 0;

/// One commit on a channel.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub action: Action,
    pub verdicts: Verdicts,
    /// The run that the event belongs to: the one that linked its channel, or the one that took the
    /// enqueue of its message. With `None`, the payload's key decides.
    pub owner: Option<RunId>,
    /// The host's number for a channel that a `via` has linked, or [`SHARED`].
    pub channel: u32,
    /// The event has been refused and reported, and happens all the same. The monitor then lets
    /// every payload pass, and also keeps open that the event was one too many.
    pub forced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Allowed,
    Refused(Refusal),
    Asks,
    /// A deadline has passed, which the host must `expire` first.
    Overdue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No run allows the action with this payload.
    Unexpected,
    /// The action would be allowed, but for a deadline that has passed.
    Late,
    /// The action comes after a `per-key`, in which this run is not yet far enough.
    HeldBy(RunId),
    /// The host had no channel for a `via`.
    NoChannel,
    /// The event is on the channel of a `via` whose body is over.
    ChannelIsOver,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ask {
    /// Does the payload have the sort? The answer is 1 or 0.
    #[default]
    Sort,
    /// Which run of the group has the payload's key? The answer is its id, or an [`Answer`].
    Key,
    /// Link the channel that the expression gives. The answer is a number for that channel, or
    /// [`SHARED`] if it cannot be linked.
    Channel,
    /// Which call is the body for these payloads? The answer is its id.
    Body,
}

/// The answers to [`Ask::Key`] that name no run.
pub struct Answer;

impl Answer {
    pub const NEW_KEY: u32 = u32::MAX;
    pub const NO_KEY: u32 = u32::MAX - 1;
    /// The key is not in the sample, so all its messages are allowed.
    pub const UNSAMPLED: u32 = u32::MAX - 2;
}

/// Where the host finds a value that an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Payload,
    Key,
    Root(u32),
    Run(u32),
}

impl Source {
    /// The root has the even slots and every other run the odd ones, so that a run can read both.
    pub(super) fn of(slot: u32) -> Self {
        match slot {
            FRESH => Self::Payload,
            KEY => Self::Key,
            _ if slot % 2 == 0 => Self::Root(slot / 2),
            _ => Self::Run(slot / 2),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub ask: Ask,
    pub id: u32,
    pub reads: Vec<Source>,
    /// Which run the question is about, as the number of [`Ask::Key`] questions in this step up to
    /// the one that found it. It is 0 for the event's owner, and `None` for the root.
    pub candidate: Option<u32>,
    /// For [`Ask::Key`], the group. It is `None` for a group that has had no run yet.
    pub group: Option<u32>,
    /// For [`Ask::Channel`], an action on that channel.
    pub action: Option<Action>,
    /// For [`Ask::Body`], what the body reads.
    pub(super) env: Option<Term>,
}

/// What the host must do after a step.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// The run that took the action, as a candidate and by its id.
    pub run: Option<(u32, RunId)>,
    /// If the step started that run, its group.
    pub started_in: Option<u32>,
    /// Where to keep the payload.
    pub stored: Option<Source>,
    /// The places of the root and of `run` that will not be read again.
    pub freed: Vec<Source>,
    /// The runs that are over, which may include `run`.
    pub ended: Vec<RunId>,
    /// The message's dequeue is no action, so the host must not step for it.
    pub untracked: bool,
    /// The root only handed the event to a run, as it will each such action while in this state.
    pub is_direct: bool,
}

impl Effects {
    #[inline]
    pub(super) fn clear(&mut self) {
        (self.run, self.started_in, self.stored) = (None, None, None);
        (self.untracked, self.is_direct) = (false, false);
        self.freed.clear();
        self.ended.clear();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout {
    pub run: RunId,
    /// The time that the run was given.
    pub nanoseconds: u64,
}

/// Why a step has not been taken.
pub(super) enum Stop {
    Asks,
    Refused(Refusal),
    Halt(Box<Halt>),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halt(Box::new(halt))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Halt::from(error).into()
    }
}

/// A sort or an expression, in a form that needs no lock on the store.
#[derive(Clone)]
pub(super) struct Expression {
    pub id: SortId,
    pub slots: Box<[u32]>,
}

impl Expression {
    pub fn new(store: &Store, (id, env): (SortId, Term)) -> Self {
        let slots = store.bindings(env).iter().map(|it| it.1).collect();
        Self { id, slots }
    }
}

/// The answers so far in one step, and its next question.
#[derive(Default)]
pub(super) struct Dialogue {
    pub answers: Vec<u32>,
    next: usize,
    /// How many answers the step has used for good.
    settled: usize,
    pub question: Question,
    /// The calls that the host has named, which stay pinned until the next step.
    pub bodies: Vec<Term>,
}

impl Dialogue {
    #[inline]
    pub fn clear(&mut self) {
        self.answers.clear();
        self.settled = 0;
    }

    /// Says that the step will not ask the questions so far again.
    #[inline]
    pub fn checkpoint(&mut self) {
        self.settled = self.next;
    }

    #[inline]
    pub fn rewind(&mut self) {
        self.next = self.settled;
    }

    /// The next answer. If the host has not given it yet, this becomes the question.
    #[inline]
    pub fn ask(
        &mut self,
        ask: Ask,
        expression: &Expression,
        candidate: Option<u32>,
        details: impl FnOnce(&mut Question),
    ) -> Result<u32, Stop> {
        if let Some(&answer) = self.answers.get(self.next) {
            self.next += 1;
            return Ok(answer);
        }
        let question = &mut self.question;
        (question.ask, question.id, question.candidate) = (ask, expression.id.0, candidate);
        question.reads.clear();
        for &slot in &expression.slots {
            question.reads.push(Source::of(slot));
        }
        details(question);
        Err(Stop::Asks)
    }

    pub fn answer_with_call(&mut self, store: &mut Store, id: u32) {
        let env = self.question.env.take().unwrap_or(Term::NONE);
        let call = store.call(id, env, Term::NONE);
        store.pin(call);
        self.bodies.push(call);
        self.answers.push(call.0);
    }

    pub fn release(&mut self, store: &mut Store) {
        self.bodies.drain(..).for_each(|call| store.unpin(call));
    }
}
