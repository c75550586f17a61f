//! The native methods that step the monitor of a service.
//!
//! A reply is a list of numbers, which `ServiceReply.java` decodes. Each method writes it into a
//! direct buffer that the stepper owns, and returns its length. A reply that is too long for the
//! buffer is fetched by another call.

use std::sync::Arc;

use jni::EnvUnowned;
use jni::objects::{JByteBuffer, JClass, JIntArray};
use jni::sys::{jboolean, jint, jlong};

use super::super::protocol::write_ints;
use super::super::{Handle, guard, guard_primitive};
use super::{ABSENT, numbers, or_none, write_request};
use crate::Result;
use crate::monitor::Verdicts;
use crate::monitor::service::{Ask, Event, Refusal, Remembered, Reply, ServiceMonitor, Source};
use crate::protocol::{Action, Features, Halt, Kind, Lazy, Protocol, RoleId};

/// Followed by the effects.
const ALLOWED: jint = 0;
/// Followed by the reason, and the run that holds the action up.
const REFUSED: jint = 1;
const OVERDUE: jint = 2;
/// Followed by the calls, as `monitorDetails` gives them.
const EXPAND: jint = 3;
/// Followed by the run, its time in two halves, and the effects.
const TIMED_OUT: jint = 4;
/// Followed by four numbers for each move.
const MOVES: jint = 5;
/// With the kind of question added. Followed by the id, the candidate, two details and the reads.
const ASKS: jint = 6;

pub struct JvmService {
    monitor: ServiceMonitor,
    reply: Vec<jint>,
    /// The address of the stepper's buffer, and how many numbers it holds.
    buffer: (usize, usize),
}

fn source(source: Source) -> jint {
    match source {
        Source::Payload => -2,
        Source::Key => -3,
        Source::Root(index) => 2 * index as jint,
        Source::Run(index) => 2 * index as jint + 1,
    }
}

fn halves(number: u64) -> [jint; 2] {
    [(number >> 32) as jint, number as jint]
}

fn time_or_never(time: Option<u64>) -> [jint; 2] {
    halves(time.unwrap_or(u64::MAX))
}

impl JvmService {
    #[inline]
    fn write_effects(&mut self) {
        let (effects, reply) = (self.monitor.effects(), &mut self.reply);
        let [high, low] = time_or_never(self.monitor.next_deadline());
        reply.extend_from_slice(&[
            or_none(effects.run.map(|it| it.0)),
            or_none(effects.run.map(|it| it.1)),
            or_none(effects.started_in),
            effects.stored.map_or(ABSENT, source),
            jint::from(effects.untracked),
            jint::from(effects.is_direct),
            self.monitor.root_state() as jint,
            high,
            low,
            effects.freed.len() as jint,
        ]);
        effects.freed.iter().for_each(|&it| reply.push(source(it)));
        effects.ended.iter().for_each(|&it| reply.push(it as jint));
    }

    #[inline]
    fn write_question(&mut self) {
        let question = self.monitor.question();
        let [first, second] = match (question.ask, question.action) {
            (Ask::Channel, Some(action)) => [action.from.0 as jint, action.to.0 as jint],
            _ => [or_none(question.group), ABSENT],
        };
        let (tag, candidate) = (ASKS + question.ask as jint, or_none(question.candidate));
        let reply = &mut self.reply;
        reply.extend_from_slice(&[tag, question.id as jint, candidate, first, second]);
        question.reads.iter().for_each(|&it| reply.push(source(it)));
    }

    #[inline]
    fn stepped(&mut self, reply: Lazy<Reply>) -> Result<jint> {
        self.replied(reply, |this, reply| match reply {
            Reply::Allowed => {
                this.reply.push(ALLOWED);
                this.write_effects();
            }
            Reply::Asks => this.write_question(),
            Reply::Overdue => this.reply.push(OVERDUE),
            Reply::Refused(why) => this.reply.extend(match why {
                Refusal::Unexpected => [REFUSED, 0, ABSENT],
                Refusal::Late => [REFUSED, 1, ABSENT],
                Refusal::HeldBy(run) => [REFUSED, 2, run as jint],
                Refusal::NoChannel => [REFUSED, 3, ABSENT],
                Refusal::ChannelIsOver => [REFUSED, 4, ABSENT],
            }),
        })
    }

    #[inline]
    fn replied<T>(&mut self, result: Lazy<T>, write: impl FnOnce(&mut Self, T)) -> Result<jint> {
        self.reply.clear();
        match result {
            Ok(value) => write(self, value),
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Expand(request)) => {
                self.reply.push(EXPAND);
                write_request(request, &mut self.reply);
            }
        }
        let (address, capacity) = self.buffer;
        if self.reply.len() <= capacity {
            for (index, &number) in self.reply.iter().enumerate() {
                // SAFETY: the stepper keeps its buffer alive during each call, and the reply fits.
                // A direct buffer is aligned for any number. The write is volatile only so that
                // the loop does not become a call of `memcpy`, which is slower for so few bytes.
                unsafe { (address as *mut jint).add(index).write_volatile(number) };
            }
        }
        Ok(self.reply.len() as jint)
    }
}

/// Runs the body of a native method on the monitor.
#[inline]
fn with_service<T: Default>(
    env: EnvUnowned<'_>,
    mut handle: Handle<JvmService>,
    body: impl FnOnce(&mut JvmService) -> Result<T>,
) -> T {
    // SAFETY: a stepper is used by one thread at a time, and the core never calls back into it.
    guard_primitive(env, || body(unsafe { handle.get_mut() }?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolAnnounce(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    protocol: Handle<Arc<Protocol>>,
    features: jint,
) {
    guard_primitive(env, || {
        let features = Features::from_bits_truncate(features as u8);
        protocol.get().map(|protocol| protocol.announce(features))
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceNew<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    buffer: JByteBuffer<'local>,
) -> Handle<JvmService> {
    guard(env, |env| {
        let address = env.get_direct_buffer_address(&buffer)? as usize;
        let capacity = env.get_direct_buffer_capacity(&buffer)? / size_of::<jint>();
        Ok(Handle::new(JvmService {
            monitor: ServiceMonitor::new(Arc::clone(protocol.get()?)),
            reply: Vec::new(),
            buffer: (address, capacity),
        }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceStart(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    now: jlong,
) -> jint {
    with_service(env, service, |it| {
        let reply = it.monitor.start(now as u64);
        it.stepped(reply)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceStep(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    kind: jint,
    from: jint,
    to: jint,
    known: jlong,
    matching: jlong,
    owner: jint,
    channel: jint,
    forced: jboolean,
    now: jlong,
) -> jint {
    with_service(env, service, |it| {
        let (kind, from, to) = (
            Kind::ALL[kind as usize],
            RoleId(from as u32),
            RoleId(to as u32),
        );
        let (known, matching) = (known as u64, matching as u64);
        let event = Event {
            action: Action { kind, from, to },
            verdicts: Verdicts { known, matching },
            owner: u32::try_from(owner).ok(),
            channel: channel as u32,
            forced,
        };
        let reply = it.monitor.step(event, now as u64);
        it.stepped(reply)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceAnswer(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    answer: jint,
) -> jint {
    with_service(env, service, |it| {
        let reply = it.monitor.answer(answer as u32);
        it.stepped(reply)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceResume(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
) -> jint {
    with_service(env, service, |it| {
        let reply = it.monitor.resume();
        it.stepped(reply)
    })
}

/// The reply is `REFUSED`, or `ALLOWED` and then the step's number, the time that it allows in two
/// halves, and whether it starts a clock.
#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceRemember(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
) -> jint {
    with_service(env, service, |it| {
        let remembered = it.monitor.remember();
        it.replied(Ok(remembered), |it, remembered| match remembered {
            Some(Remembered { step, nanoseconds }) => {
                it.reply.extend([ALLOWED, or_none(step)]);
                it.reply.extend(time_or_never(nanoseconds));
                it.reply.push(nanoseconds.is_some().into());
            }
            None => it.reply.push(REFUSED),
        })
    })
}

/// The reply is `ALLOWED`, the run's id, and the monitor's next deadline in two halves.
#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceRepeat(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    step: jint,
    run: jint,
    channel: jint,
    now: jlong,
) -> jint {
    with_service(env, service, |it| {
        let run = u32::try_from(run).ok();
        let id = (it.monitor).repeat(step as u32, run, channel as u32, now as u64)?;
        it.replied(Ok(id), |it, id| {
            it.reply.extend([ALLOWED, id as jint]);
            it.reply.extend(time_or_never(it.monitor.next_deadline()));
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceExpire(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
) -> jint {
    with_service(env, service, |it| {
        let timeout = it.monitor.expire();
        it.replied(timeout, |it, timeout| {
            match timeout {
                Some(timeout) => {
                    it.reply.extend([TIMED_OUT, timeout.run as jint]);
                    it.reply.extend(halves(timeout.nanoseconds));
                }
                None => it.reply.push(ALLOWED),
            }
            it.write_effects();
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceSkipAhead(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    run: jint,
) -> jint {
    with_service(env, service, |it| {
        let skipped = it.monitor.skip_ahead(run as u32);
        it.stepped(skipped.map(|()| Reply::Allowed))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceForget(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    run: jint,
) -> jint {
    with_service(env, service, |it| {
        it.monitor.forget(run as u32)?;
        it.stepped(Ok(Reply::Allowed))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceMayStop(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    run: jint,
) -> jboolean {
    with_service(env, service, |it| it.monitor.may_stop(run as u32))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceExpected(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    service: Handle<JvmService>,
    run: jint,
) -> jint {
    with_service(env, service, |it| {
        let moves = it.monitor.expected(run as u32);
        it.replied(moves, |it, moves| {
            it.reply.push(MOVES);
            it.reply.extend(moves.into_iter().flat_map(numbers));
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_serviceReply<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut service: Handle<JvmService>,
) -> JIntArray<'local> {
    // SAFETY: as in `with_service`.
    guard(env, |env| {
        write_ints(env, &unsafe { service.get_mut() }?.reply)
    })
}
