//! The native methods that make and step monitors.
//!
//! A step must not allocate, so its reply is one `long`: a tag in the low 3 bits, then two fields
//! of 30 bits. `Stepper.java` decodes it. A field that needs several numbers holds [`SEVERAL`], and
//! the numbers wait in `details` for another call to fetch them.

mod service;

use std::sync::Arc;

use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass, JIntArray};
use jni::sys::{jboolean, jint, jlong};

use super::protocol::{read_ints, write_ints};
use super::{Handle, guard, guard_primitive, read_json};
use crate::Result;
use crate::monitor::{Monitor, Repeat, ResidualGraph, Step, Verdicts};
use crate::protocol::{Action, Halt, Kind, Lazy, Move, Protocol, Request, RoleId};

const YES: jlong = 0;
/// The fields are the slot to fill and the slot to empty.
const YES_WITH_SLOTS: jlong = 1;
/// The same, for a step that the stepper may repeat by itself. `monitorRepeat` gives its states.
const YES_AGAIN: jlong = 2;
const NO: jlong = 3;
/// The fields are a sort and the slot that it reads.
const ASKS: jlong = 4;
/// The first field is a call.
const EXPAND: jlong = 5;
const NONE: u32 = (1 << 30) - 1;
const SEVERAL: u32 = NONE - 1;

pub struct JvmMonitor {
    pub monitor: Monitor,
    details: Vec<jint>,
}

fn pack(tag: jlong, low: u32, high: u32) -> jlong {
    tag | jlong::from(low) << 3 | jlong::from(high) << 33
}

/// The generation, and then a byte for each state. It is -1 if there is no step, or if it does not
/// fit, which only a large residual's can cause.
fn pack_repeat(repeat: Option<Repeat>) -> jlong {
    let packed = repeat.and_then(|it| {
        let states = [u8::try_from(it.from).ok()?, u8::try_from(it.to).ok()?];
        Some((it.generation as jlong) << 16 | jlong::from(u16::from_be_bytes(states)))
    });
    packed.unwrap_or(-1)
}

fn slots_field(slots: &[u32], details: &mut Vec<jint>) -> u32 {
    match slots {
        [] => NONE,
        [only] => *only,
        _ => {
            details.clear();
            details.extend(slots.iter().map(|&slot| slot as jint));
            SEVERAL
        }
    }
}

impl JvmMonitor {
    fn handle(monitor: Monitor) -> Handle<Self> {
        let details = Vec::new();
        Handle::new(Self { monitor, details })
    }

    #[inline]
    fn stepped(&mut self, step: Lazy<Step>) -> Result<jlong> {
        let Self { monitor, details } = self;
        let reply = step.map(|step| match step {
            Step::Allowed => {
                let stored = monitor.stored().unwrap_or(NONE);
                match (
                    monitor.repeated(),
                    stored,
                    slots_field(monitor.freed(), details),
                ) {
                    (Some(_), _, freed) => pack(YES_AGAIN, stored, freed),
                    (None, NONE, NONE) => YES,
                    (None, _, freed) => pack(YES_WITH_SLOTS, stored, freed),
                }
            }
            Step::Refused => NO,
            Step::NeedsSort(sort) => pack(ASKS, sort.0, slots_field(monitor.reads(), details)),
        });
        self.replied(reply)
    }

    #[inline]
    fn replied(&mut self, reply: Lazy<jlong>) -> Result<jlong> {
        match reply {
            Ok(reply) => Ok(reply),
            Err(Halt::Failed(error)) => Err(error),
            Err(Halt::Expand(request)) => Ok(self.request(request)),
        }
    }

    fn request(&mut self, request: Request) -> jlong {
        let calls = &request.calls;
        if calls.len() == 1 && calls[0].history.is_none() {
            return pack(EXPAND, calls[0].id, NONE);
        }
        self.details.clear();
        write_request(request, &mut self.details);
        pack(EXPAND, SEVERAL, NONE)
    }
}

/// For each call: its id, the length of its history or -1, and the history.
fn write_request(request: Request, numbers: &mut Vec<jint>) {
    for call in request.calls {
        let length = call.history.as_ref().map_or(-1, |it| it.len() as jint);
        numbers.extend([call.id as jint, length]);
        let notes = call.history.into_iter().flatten();
        numbers.extend(notes.map(|note| note as jint));
    }
}

/// How an array of a reply says that a number is missing.
const ABSENT: jint = -1;

fn or_none(number: Option<u32>) -> jint {
    number.map_or(ABSENT, |it| it as jint)
}

fn numbers(step: Move) -> [jint; 4] {
    match step {
        Move::Act(Action { kind, from, to }, sort) => {
            let sort = sort.map_or(-1, |sort| sort.0 as jint);
            [kind as jint, from.0 as jint, to.0 as jint, sort]
        }
        Move::Wildcard => [-1; 4],
    }
}

#[inline]
fn exclusive(handle: &mut Handle<JvmMonitor>) -> Result<&mut JvmMonitor> {
    // SAFETY: a `Stepper` is used by one thread at a time, and the core never calls back into it.
    unsafe { handle.get_mut() }
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_residualNew<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    residual: JByteArray<'local>,
) -> Handle<Arc<ResidualGraph>> {
    guard(env, |env| {
        let protocol = Arc::clone(protocol.get()?);
        ResidualGraph::new(protocol, read_json(env, &residual)?).map(Handle::new)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorNew(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    protocol: Handle<Arc<Protocol>>,
) -> Handle<JvmMonitor> {
    guard_primitive(env, || {
        Ok(JvmMonitor::handle(Monitor::new(Arc::clone(
            protocol.get()?,
        ))))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorOfResidual(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    graph: Handle<Arc<ResidualGraph>>,
) -> Handle<JvmMonitor> {
    guard_primitive(env, || {
        Ok(JvmMonitor::handle(Monitor::residual(Arc::clone(
            graph.get()?,
        ))))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorCopy(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    monitor: Handle<JvmMonitor>,
) -> Handle<JvmMonitor> {
    guard_primitive(env, || {
        Ok(JvmMonitor::handle(monitor.get()?.monitor.clone()))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorSameState(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    monitor: Handle<JvmMonitor>,
    other: Handle<JvmMonitor>,
) -> jboolean {
    guard_primitive(env, || {
        Ok(monitor.get()?.monitor.same_state(&other.get()?.monitor))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorStep(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
    kind: jint,
    from: jint,
    to: jint,
    known: jlong,
    matching: jlong,
) -> jlong {
    guard_primitive(env, || {
        let owned = exclusive(&mut monitor)?;
        let (from, to) = (RoleId(from as u32), RoleId(to as u32));
        let (known, matching) = (known as u64, matching as u64);
        let kind = Kind::ALL[kind as usize];
        let step = owned
            .monitor
            .step(Action { kind, from, to }, Verdicts { known, matching });
        owned.stepped(step)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorAnswer(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
    matches: jboolean,
) -> jlong {
    guard_primitive(env, || {
        let owned = exclusive(&mut monitor)?;
        let step = owned.monitor.answer(matches);
        owned.stepped(step)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorAccepting(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
) -> jlong {
    guard_primitive(env, || {
        let owned = exclusive(&mut monitor)?;
        let accepting = owned.monitor.accepting();
        owned.replied(accepting.map(|accepting| if accepting { YES } else { NO }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorExpected(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
) -> jlong {
    guard_primitive(env, || {
        let owned = exclusive(&mut monitor)?;
        let reply = owned.monitor.expected().map(|moves| {
            owned.details = moves.into_iter().flat_map(numbers).collect();
            YES
        });
        owned.replied(reply)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorDetails<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut monitor: Handle<JvmMonitor>,
) -> JIntArray<'local> {
    guard(env, |env| {
        write_ints(env, &exclusive(&mut monitor)?.details)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorRepeat(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    monitor: Handle<JvmMonitor>,
) -> jlong {
    guard_primitive(env, || Ok(pack_repeat(monitor.get()?.monitor.repeated())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorSkipTo(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
    state: jint,
) {
    guard_primitive(env, || {
        exclusive(&mut monitor)?.monitor.skip_to(state as u32)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorFreeBank(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    monitor: Handle<JvmMonitor>,
    call: jint,
) -> jint {
    guard_primitive(env, || {
        Ok(or_none(monitor.get()?.monitor.free_bank(call as u32)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorUnfold<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut monitor: Handle<JvmMonitor>,
    call: jint,
    code: JIntArray<'local>,
) -> jlong {
    guard(env, |env| {
        let code = read_ints(env, &code)?;
        exclusive(&mut monitor)?
            .monitor
            .unfold(call as u32, &code)
            .map(pack_repeat)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorHole(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    monitor: Handle<JvmMonitor>,
) -> jint {
    guard_primitive(env, || Ok(or_none(monitor.get()?.monitor.hole())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_monitorFill(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut monitor: Handle<JvmMonitor>,
    hole: jint,
    id: jint,
) {
    guard_primitive(env, || {
        exclusive(&mut monitor)?
            .monitor
            .fill(hole as u32, id as u32)
    });
}
