//! The native methods that run the checker. Its handle belongs to the one thread that runs a check.

use std::sync::Arc;

use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};

use super::handle::Handle;
use super::{guard, guard_primitive, read_bytes, read_json, write_json};
use crate::check::Checker;
use crate::protocol::Protocol;

/// The protocols of a check, gathered one call at a time.
pub(super) type Protocols = Vec<Arc<Protocol>>;

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolListNew(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
) -> Handle<Protocols> {
    guard_primitive(env, || Ok(Handle::new(Protocols::new())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolListAdd(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut list: Handle<Protocols>,
    protocol: Handle<Arc<Protocol>>,
) {
    guard_primitive(env, || {
        // SAFETY: one thread uses the list.
        unsafe { list.get_mut() }?.push(Arc::clone(protocol.get()?));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_protocolListAddJson<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut list: Handle<Protocols>,
    protocol: JByteArray<'local>,
) {
    guard(env, |env| {
        let protocol = Protocol::from_json(&read_bytes(env, &protocol)?)?;
        // SAFETY: one thread uses the list.
        unsafe { list.get_mut() }?.push(protocol);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_checkerNew<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocols: Handle<Protocols>,
    program: JByteArray<'local>,
) -> Handle<Checker> {
    guard(env, |env| {
        let checker = Checker::new(protocols.get()?.clone(), read_json(env, &program)?)?;
        Ok(Handle::new(checker))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_checkerAdvance<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut checker: Handle<Checker>,
) -> JByteArray<'local> {
    guard(env, |env| {
        // SAFETY: one thread uses the checker.
        let checker = unsafe { checker.get_mut() }?;
        write_json(env, &checker.advance()?)
    })
}
