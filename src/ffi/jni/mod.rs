//! The native methods of the classes in `entente.impl.bridge`.
//!
//! A method takes primitives, [`Handle`]s and UTF-8 byte arrays, and runs its body through
//! [`guard`] or [`guard_primitive`], which turn errors and panics into Java exceptions.

mod check;
mod cleanup;
mod evaluate;
mod graph;
mod handle;
mod jvmti;
mod monitor;
mod protocol;
mod schedule;

use jni::objects::{JByteArray, JClass};
use jni::strings::JNIString;
use jni::sys::jlong;
use jni::{Env, EnvUnowned, Outcome, jni_str};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::catch_panic;
use crate::{Error, Result, json};
use handle::Handle;

impl From<jni::errors::Error> for Error {
    fn from(error: jni::errors::Error) -> Self {
        Self::Internal(format!("A JNI call failed: {error}"))
    }
}

/// Runs the body of a native method. A failure is thrown in Java.
fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let result = catch_panic(|| match env.with_env_no_catch(body).into_outcome() {
        Outcome::Ok(value) => Ok(value),
        Outcome::Err(error) => Err(error),
        Outcome::Panic(payload) => std::panic::resume_unwind(payload),
    });
    result.unwrap_or_else(|error| throw(env, &error))
}

/// [`guard`] for a body that touches no Java object. It costs nothing until it fails.
#[inline]
fn guard_primitive<T: Default>(env: EnvUnowned<'_>, body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|error| throw(env, &error))
}

#[cold]
fn throw<T: Default>(mut env: EnvUnowned<'_>, error: &Error) -> T {
    let class = match error {
        Error::Invalid(_) => jni_str!("entente/impl/bridge/CoreException$Invalid"),
        Error::Limit(_) => jni_str!("entente/impl/bridge/CoreException$Limit"),
        Error::Internal(_) => jni_str!("java/lang/IllegalStateException"),
    };
    // Whatever the outcome, an exception is pending: ours, or the JVM's own (out of memory).
    let _ = env.with_env(|env| {
        if env.exception_check() {
            return Ok(());
        }
        env.throw_new(class, JNIString::from(error.message()))
    });
    T::default()
}

fn read_bytes(env: &Env<'_>, array: &JByteArray<'_>) -> Result<Vec<u8>> {
    json::check_size(array.len(env)?)?;
    Ok(env.convert_byte_array(array)?)
}

fn write_bytes<'local>(env: &mut Env<'local>, bytes: &[u8]) -> Result<JByteArray<'local>> {
    Ok(env.byte_array_from_slice(bytes)?)
}

fn read_json<T: DeserializeOwned>(env: &Env<'_>, array: &JByteArray<'_>) -> Result<T> {
    json::parse(&read_bytes(env, array)?)
}

fn write_json<'local>(env: &mut Env<'local>, value: &impl Serialize) -> Result<JByteArray<'local>> {
    write_bytes(env, &json::write(value)?)
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_version<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        write_bytes(env, env!("CARGO_PKG_VERSION").as_bytes())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_free(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    at: jlong,
) {
    guard_primitive(env, || {
        // SAFETY: only the owner calls this, once, after the last call on the handle.
        unsafe { handle::free(at) };
        Ok(())
    });
}
