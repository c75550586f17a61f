//! The native methods that run the evaluator.
//!
//! The evaluator runs as a coroutine, which each request suspends. So it never calls back into the
//! JVM, and its recursion cannot overflow the stack of a Java thread, which would end the JVM.

use std::convert::Infallible;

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
use crate::evaluate::{self, Class, Datum, Host, Models};
use crate::{Error, Result};

/// The evaluator limits the depth of forms, values and calls, which needs a small part of this.
/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 << 20;

/// A job or an answer. A job comes with its protocols.
type Input = (Vec<u8>, Protocols);

enum Output {
    Request(Vec<u8>),
    Done(Result<Vec<u8>>),
}

/// Does one job after another, and keeps the models that it has lowered.
struct Evaluator(Coroutine<Input, Output, Infallible>);

// SAFETY: everything on the coroutine's stack is its own, and it holds no lock and no thread-local
// value while it is suspended. So any thread may resume it.
unsafe impl Send for Evaluator {}

/// An evaluator that has finished its job. A new one, with a stack to map and models to lower,
/// would add a quarter to the time of a session's check.
static IDLE: Mutex<Option<Evaluator>> = Mutex::new(None);

/// One job. If it is abandoned, its evaluator is dropped with it.
struct Evaluation {
    evaluator: Option<Evaluator>,
    protocols: Protocols,
}

impl Host for Yielder<Input, Output> {
    fn answer(&self, request: Datum) -> Datum {
        let (answer, _) = self.suspend(Output::Request(request.to_bytes()));
        Datum::read(&answer).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl Evaluator {
    fn new() -> Result<Self> {
        let stack = DefaultStack::new(STACK_BYTES)
            .map_err(|error| Error::Internal(format!("The evaluator got no stack: {error}")))?;
        Ok(Self(Coroutine::with_stack(stack, Self::serve)))
    }

    fn serve(host: &Yielder<Input, Output>, mut input: Input) -> Infallible {
        let models = Models::default();
        loop {
            let (job, protocols) = input;
            let result = Datum::read(&job)
                .and_then(|job| evaluate::run(host, &models, protocols, &job))
                .map(|result| Datum::tagged("done", [result]).to_bytes());
            drop(job);
            input = host.suspend(Output::Done(result));
        }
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
        let idle = IDLE.lock().take();
        let evaluator = Some(idle.map_or_else(Evaluator::new, Ok)?);
        Ok(Handle::new(Evaluation {
            evaluator,
            protocols,
        }))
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
        let Evaluation {
            evaluator,
            protocols,
        } = unsafe { evaluation.get_mut() }?;
        let ended = || Error::Internal("The evaluation has ended.".into());
        let Evaluator(coroutine) = evaluator.as_mut().ok_or_else(ended)?;
        let input = (read_bytes(env, &input)?, std::mem::take(protocols));
        let CoroutineResult::Yield(output) = coroutine.resume(input);
        match output {
            Output::Request(request) => write_bytes(env, &request),
            Output::Done(result) => {
                *IDLE.lock() = evaluator.take();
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
