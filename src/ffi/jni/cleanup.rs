//! The native methods behind `Cleanup.java`. They fetch the bytecode of stack frames from the JVM,
//! and leave the decision to [`crate::bytecode`].

use jni::EnvUnowned;
use jni::objects::{JClass, JObject, JString};
use jni::sys::{jboolean, jint};

use super::guard;
use super::jvmti::{Frame, Jvmti};
use crate::bytecode::{Compiler, is_cleanup, is_finally};

/// The `catch` and `finally` blocks of these packages are not the program's own cleanup.
const IGNORED_PACKAGES: [&[u8]; 5] = [
    b"Ljava/",
    b"Ljdk/",
    b"Lsun/",
    b"Lclojure/lang/",
    b"Lentente/impl/",
];

fn is_in_cleanup(jvmti: &Jvmti, owner: &JObject<'_>, frame: &Frame, or_catch: bool) -> bool {
    let (Some(code), Ok(offset)) = (jvmti.bytecode(frame.method), frame.offset.try_into()) else {
        return false;
    };
    // Clojure's source may have any name or a made-up one, so it is Java that is recognised.
    let compiler = match jvmti.source_file(owner) {
        Some(file) if !file.ends_with(b".java") => Compiler::Clojure,
        _ => Compiler::Javac,
    };
    let test = if or_catch { is_cleanup } else { is_finally };
    test(&code, offset, compiler)
}

fn is_ignored(jvmti: &Jvmti, class: &JObject<'_>) -> bool {
    let name = jvmti.class_signature(class);
    name.is_none_or(|name| IGNORED_PACKAGES.iter().any(|it| name.starts_with(it)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_cleanupIsAt<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    owner: JObject<'local>,
    name: JString<'local>,
    descriptor: JString<'local>,
    offset: jint,
    or_catch: jboolean,
) -> jboolean {
    guard(env, |env| {
        let Some(jvmti) = Jvmti::get(env) else {
            return Ok(false);
        };
        let (name, descriptor) = (name.mutf8_chars(env)?, descriptor.mutf8_chars(env)?);
        let wanted = (name.to_bytes(), descriptor.to_bytes());
        let is_wanted = |&method: &_| {
            jvmti
                .name(method)
                .is_some_and(|it| (&*it.0, &*it.1) == wanted)
        };
        let methods = jvmti.methods(&owner);
        let method = methods.and_then(|all| all.iter().copied().find(is_wanted));
        let offset = offset.into();
        Ok(method.is_some_and(|method| {
            is_in_cleanup(jvmti, &owner, &Frame { method, offset }, or_catch)
        }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_cleanupIsInside<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    thread: JObject<'local>,
    root: JObject<'local>,
) -> jboolean {
    guard(env, |env| {
        let Some(jvmti) = Jvmti::get(env) else {
            return Ok(false);
        };
        for frame in jvmti.stack(&thread).unwrap_or_default() {
            // The reference keeps the class loaded while its method is read.
            let Some(owner) = jvmti.owner(env, frame.method) else {
                continue;
            };
            if env.is_same_object(&owner, &root)? {
                break;
            }
            if !is_ignored(jvmti, &owner) && is_in_cleanup(jvmti, &owner, &frame, true) {
                return Ok(true);
            }
            env.delete_local_ref(owner);
        }
        Ok(false)
    })
}
