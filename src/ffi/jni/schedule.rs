//! The native methods of `entente.impl.bridge.Scheduler`.

use jni::objects::{JByteArray, JByteBuffer, JClass, JIntArray, JObject};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};

use super::protocol::write_ints;
use super::{Handle, guard, guard_primitive, jvmti, read_bytes, read_json, write_bytes};
use crate::schedule::{Footprint, Schedule, Scheduler, Settings};
use crate::{Error, Result, json};

fn read_schedule(env: &Env<'_>, text: &JByteArray<'_>) -> Result<Schedule> {
    json::text(&read_bytes(env, text)?)?.parse()
}

/// A negative number stands for none.
fn optional(number: jint) -> Option<u32> {
    number.try_into().ok()
}

fn exclusive(scheduler: &mut Handle<Scheduler>) -> Result<&mut Scheduler> {
    // SAFETY: every method of the Java class that passes this handle is synchronized.
    unsafe { scheduler.get_mut() }
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_exploring(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    seed: jlong,
    early_timeouts: jboolean,
    stable_hashes: jboolean,
    max_steps: jint,
) -> Handle<Scheduler> {
    let settings = Settings {
        early_timeouts,
        stable_hashes,
        max_steps: max_steps as u32,
    };
    guard_primitive(env, || {
        Ok(Handle::new(Scheduler::exploring(seed as u64, settings)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_replaying<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    text: JByteArray<'local>,
) -> Handle<Scheduler> {
    guard(env, |env| {
        let schedule = read_schedule(env, &text)?;
        Ok(Handle::new(Scheduler::replaying(schedule)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_describe<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    text: JByteArray<'local>,
) -> JIntArray<'local> {
    guard(env, |env| {
        let schedule = read_schedule(env, &text)?;
        let facts = [
            schedule.settings.early_timeouts.into(),
            schedule.settings.stable_hashes.into(),
            schedule.settings.max_steps as jint,
            schedule.footprint.steps as jint,
            schedule.footprint.hash as jint,
            schedule.deviations().map_or(-1, |count| count as jint),
        ];
        write_ints(env, &facts)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_simpler<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    text: JByteArray<'local>,
    attempt: jint,
) -> JByteArray<'local> {
    guard(env, |env| {
        match read_schedule(env, &text)?.simpler(attempt as usize) {
            Some(simpler) => write_bytes(env, simpler.to_string().as_bytes()),
            None => Ok(JByteArray::default()),
        }
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_begin(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut scheduler: Handle<Scheduler>,
) -> jint {
    guard_primitive(env, || Ok(exclusive(&mut scheduler)?.begin_run() as jint))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_process(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut scheduler: Handle<Scheduler>,
    ready: jlong,
    count: jint,
    last: jint,
    wanted: jint,
) -> jint {
    guard_primitive(env, || {
        if ready == 0 || count < 1 {
            return Err(Error::Internal("No process is ready.".into()));
        }
        // SAFETY: the address is from `address`, of a buffer that the caller keeps alive and has
        // filled with this many ids.
        let ready = unsafe { std::slice::from_raw_parts(ready as *const u32, count as usize) };
        let scheduler = exclusive(&mut scheduler)?;
        Ok(scheduler.choose_process(ready, last as u32, optional(wanted)) as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_address<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    buffer: JByteBuffer<'local>,
) -> jlong {
    guard(env, |env| {
        Ok(env.get_direct_buffer_address(&buffer)? as jlong)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_branch(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut scheduler: Handle<Scheduler>,
    branches: jint,
    wanted: jint,
) -> jint {
    guard_primitive(env, || {
        Ok(exclusive(&mut scheduler)?.choose_branch(branches as u32, optional(wanted)) as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Scheduler_write<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut scheduler: Handle<Scheduler>,
    steps: jint,
    hash: jint,
    used_data: jboolean,
    as_script: jboolean,
) -> JByteArray<'local> {
    let (steps, hash) = (steps as u32, hash as u32);
    let write = match as_script {
        true => Scheduler::script,
        false => Scheduler::schedule,
    };
    guard(env, |env| {
        let footprint = Footprint { steps, hash };
        let schedule = write(exclusive(&mut scheduler)?, footprint, used_data);
        write_bytes(env, schedule.to_string().as_bytes())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_CallRedirects_install<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    redirects: JByteArray<'local>,
    loader: JObject<'local>,
) -> jboolean {
    guard(env, |env| {
        let redirects = read_json(env, &redirects)?;
        Ok(!loader.is_null() && jvmti::redirect(env, redirects, &loader).is_some())
    })
}
