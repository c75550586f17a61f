//! The native methods that run the evaluator.
//!
//! The evaluator runs as a coroutine, which each request suspends. So it never calls back into the
//! JVM, and its recursion cannot overflow the stack of a Java thread, which would end the JVM.

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass, JObject};
use jni::sys::jboolean;
use parking_lot::Mutex;

use super::check::Protocols;
use super::handle::Handle;
use super::jvmti::{Jvmti, class_file};
use super::{guard, guard_primitive, read_bytes, write_bytes};
use crate::evaluate::{self, Class, Datum, Host};
use crate::{Error, Result};

/// The evaluator limits the depth of forms, values and calls, which needs a small part of this.
/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// The stack of an evaluation that has ended. Mapping a new one and touching its first pages would
/// take a tenth of the time that a session's check does.
static SPARE_STACK: Mutex<Option<DefaultStack>> = Mutex::new(None);

/// Takes the job and then each answer, and gives each request and then the result.
struct Evaluation(Option<Coroutine<Vec<u8>, Vec<u8>, Result<Vec<u8>>>>);

// SAFETY: everything on the coroutine's stack is its own, and it holds no lock and no thread-local
// value while it is suspended. So a virtual thread may resume it on another carrier.
unsafe impl Send for Evaluation {}

impl Host for Yielder<Vec<u8>, Vec<u8>> {
    fn answer(&self, request: Datum) -> Datum {
        let answer = self.suspend(request.to_bytes());
        Datum::read(&answer).unwrap_or_else(|error| panic!("{error}"))
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_evaluationClasses<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        write_bytes(env, Class::WELL_KNOWN.join(" ").as_bytes())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_evaluationNew(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    protocols: Handle<Protocols>,
) -> Handle<Evaluation> {
    guard_primitive(env, || {
        let protocols = protocols.get()?.clone();
        let spare = SPARE_STACK.lock().take();
        let stack = spare
            .map_or_else(|| DefaultStack::new(STACK_BYTES), Ok)
            .map_err(|error| Error::Internal(format!("The evaluator got no stack: {error}")))?;
        let evaluate = |host: &Yielder<_, _>, job: Vec<u8>| {
            let result = evaluate::run(host, protocols, &Datum::read(&job)?)?;
            Ok(Datum::tagged("done", [result]).to_bytes())
        };
        let coroutine = Coroutine::with_stack(stack, evaluate);
        Ok(Handle::new(Evaluation(Some(coroutine))))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_evaluationResume<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut evaluation: Handle<Evaluation>,
    input: JByteArray<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        // SAFETY: one thread uses the evaluation.
        let Evaluation(running) = unsafe { evaluation.get_mut() }?;
        let ended = || Error::Internal("The evaluation has ended.".into());
        let coroutine = running.as_mut().ok_or_else(ended)?;
        match coroutine.resume(read_bytes(env, &input)?) {
            CoroutineResult::Yield(request) => write_bytes(env, &request),
            CoroutineResult::Return(result) => {
                *SPARE_STACK.lock() = running.take().map(Coroutine::into_stack);
                write_bytes(env, &result?)
            }
        }
    })
}

/// The name of a class's source file, and then the first line of each method, a line of text each.
/// It is empty if the JVM does not tell.
#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_classOrigin<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    class: JObject<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let origin = Jvmti::get(env).and_then(|jvmti| {
            let mut text = jvmti.source_file(&class)?.to_vec();
            for &method in jvmti.methods(&class)?.iter() {
                if let Some(line) = jvmti.first_line(method) {
                    text.extend(format!("\n{line}").as_bytes());
                }
            }
            Some(text)
        });
        write_bytes(env, &origin.unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_classFile<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    class: JObject<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let bytes = class_file(env, &class).unwrap_or_default();
        write_bytes(env, &bytes)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_isInitialised<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    class: JObject<'local>,
) -> jboolean {
    guard(env, |env| {
        Ok(Jvmti::get(env).is_some_and(|jvmti| jvmti.is_initialised(&class)))
    })
}
