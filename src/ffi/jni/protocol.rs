//! The native methods by which the JVM defines a protocol: its roles, its sorts, and the body of
//! each call that the core asks for.

use std::sync::Arc;

use jni::objects::{JByteArray, JClass, JIntArray};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};

use super::{Handle, guard, guard_primitive, read_bytes};
use crate::protocol::{Protocol, SortId};
use crate::{Result, json};

pub fn read_ints(env: &Env<'_>, array: &JIntArray<'_>) -> Result<Vec<jint>> {
    let mut ints = vec![0; array.len(env)?];
    array.get_region(env, 0, &mut ints)?;
    Ok(ints)
}

pub fn write_ints<'local>(env: &mut Env<'local>, ints: &[jint]) -> Result<JIntArray<'local>> {
    let array = JIntArray::new(env, ints.len())?;
    array.set_region(env, 0, ints)?;
    Ok(array)
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolNew(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
) -> Handle<Arc<Protocol>> {
    guard_primitive(env, || Ok(Handle::new(Protocol::hosted())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolRole<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    name: JByteArray<'local>,
) -> jint {
    guard(env, |env| {
        let name = read_bytes(env, &name)?;
        Ok(protocol.get()?.role(json::text(&name)?)?.0 as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolNameSort<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    sort: jint,
    label: JByteArray<'local>,
) {
    guard(env, |env| {
        let label = read_bytes(env, &label)?;
        protocol
            .get()?
            .name_sort(SortId(sort as u32), json::text(&label)?)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolDefineRoot<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    code: JIntArray<'local>,
    traced: jboolean,
) {
    guard(env, |env| {
        protocol.get()?.define_root(&read_ints(env, &code)?, traced)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolDefine<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    call: jint,
    history: JIntArray<'local>,
    code: JIntArray<'local>,
) -> jboolean {
    guard(env, |env| {
        let history = (!history.is_null()).then(|| read_ints(env, &history));
        let (history, code) = (history.transpose()?, read_ints(env, &code)?);
        protocol
            .get()?
            .define(call as u32, history.as_deref(), &code)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolReleased<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
) -> JIntArray<'local> {
    guard(env, |env| {
        let released = protocol.get()?.take_released();
        let count = [released.calls.len() as u32].into_iter();
        let ids = count.chain(released.calls).chain(released.sorts);
        write_ints(env, &ids.map(|id| id as jint).collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolSetCacheBudget(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    protocol: Handle<Arc<Protocol>>,
    bytes: jlong,
) {
    guard_primitive(env, || {
        protocol.get()?.set_cache_budget(bytes as usize);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolCacheBytes(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    protocol: Handle<Arc<Protocol>>,
) -> jlong {
    guard_primitive(env, || Ok(protocol.get()?.cache_bytes() as jlong))
}
