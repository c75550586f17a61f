//! The native methods that build a protocol's whole state machine, compare machines and lint them.
//! Their options and results are JSON.

use std::sync::Arc;

use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass, JIntArray};
use jni::sys::{jboolean, jint};
use serde::Serialize;

use super::monitor::JvmMonitor;
use super::protocol::write_ints;
use super::{Handle, guard, guard_primitive, read_bytes, read_json, write_bytes, write_json};
use crate::lts::{self, Bounds, Builder, Graph, Label, aldebaran, host};
use crate::protocol::{Halt, Lazy, Protocol, Request, StateSpace};
use crate::{Error, Result, json, lint};

/// How many states are built between two chances to be interrupted.
const STRIDE: usize = 4096;

struct Building {
    builder: Builder,
    request: Request,
    graph: Option<Graph>,
}

impl Building {
    const DONE: jint = -1;
    const PAUSED: jint = -2;
    const HAS_REQUEST: jint = -3;

    fn handle(builder: Builder) -> Handle<Self> {
        Handle::new(Self {
            builder,
            request: Request::default(),
            graph: None,
        })
    }

    /// Builds some more, and gives one of the codes above or the id of a single call to expand.
    /// That case avoids JSON, since a protocol with a counter needs a call at every state.
    fn advance(&mut self) -> Result<jint> {
        match reply(self.builder.advance(STRIDE))? {
            Reply::Value(None) => Ok(Self::PAUSED),
            Reply::Value(graph) => {
                self.graph = graph;
                Ok(Self::DONE)
            }
            Reply::Request(request) => {
                self.request = request;
                Ok(match &self.request.calls[..] {
                    [call] if call.history.is_none() => call.id as jint,
                    _ => Self::HAS_REQUEST,
                })
            }
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Value(T),
    Request(Request),
}

fn reply<T>(result: Lazy<T>) -> Result<Reply<T>> {
    match result {
        Ok(value) => Ok(Reply::Value(value)),
        Err(Halt::Expand(request)) => Ok(Reply::Request(request)),
        Err(Halt::Failed(error)) => Err(error),
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderNew<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    bounds: JByteArray<'local>,
) -> Handle<Building> {
    guard(env, |env| {
        let builder = Builder::new(protocol.get()?.clone(), read_json(env, &bounds)?)?;
        Ok(Building::handle(builder))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderOfMonitor<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut monitor: Handle<JvmMonitor>,
    bounds: JByteArray<'local>,
) -> Handle<Building> {
    guard(env, |env| {
        // SAFETY: the caller holds the monitor's lock.
        let monitor = &unsafe { monitor.get_mut() }?.monitor;
        let builder = Builder::remainder(monitor, read_json(env, &bounds)?)?;
        Ok(Building::handle(builder))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderAdvance(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut building: Handle<Building>,
) -> jint {
    // SAFETY: a builder never leaves the thread that made it.
    guard_primitive(env, || unsafe { building.get_mut() }?.advance())
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderRequest<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut building: Handle<Building>,
) -> JByteArray<'local> {
    // SAFETY: a builder never leaves the thread that made it.
    guard(env, |env| {
        write_json(env, &unsafe { building.get_mut() }?.request)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderMaxStates(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut building: Handle<Building>,
) -> jint {
    // SAFETY: a builder never leaves the thread that made it.
    guard_primitive(env, || {
        Ok(unsafe { building.get_mut() }?.builder.max_states() as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_builderGraph(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    mut building: Handle<Building>,
) -> Handle<Graph> {
    guard_primitive(env, || {
        // SAFETY: a builder never leaves the thread that made it.
        let graph = unsafe { building.get_mut() }?.graph.take();
        let unfinished = || Error::Internal("The machine is not built yet.".into());
        graph.map(Handle::new).ok_or_else(unfinished)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_spaceNew<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    protocol: Handle<Arc<Protocol>>,
    bounds: JByteArray<'local>,
) -> Handle<StateSpace> {
    guard(env, |env| {
        let bounds: Bounds = read_json(env, &bounds)?;
        Ok(Handle::new(bounds.space(protocol.get()?.clone())?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_spaceState<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    mut space: Handle<StateSpace>,
    state: jint,
) -> JByteArray<'local> {
    guard(env, |env| {
        // SAFETY: a space never leaves the thread that made it.
        let space = unsafe { space.get_mut() }?;
        write_json(env, &reply(host::State::of_space(space, state as u32))?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphState<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
    state: jint,
) -> JByteArray<'local> {
    guard(env, |env| {
        write_json(env, &host::State::of_graph(graph.get()?, state as u32)?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphNumbers<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
) -> JIntArray<'local> {
    guard(env, |env| write_ints(env, &host::numbers(graph.get()?)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphSummary<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
) -> JByteArray<'local> {
    guard(env, |env| write_json(env, &host::Summary::of(graph.get()?)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphRead<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    text: JByteArray<'local>,
) -> Handle<Graph> {
    guard(env, |env| {
        aldebaran::read(json::text(&read_bytes(env, &text)?)?).map(Handle::new)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphWrite<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
    as_file: jboolean,
) -> JByteArray<'local> {
    let write = if as_file {
        aldebaran::write
    } else {
        aldebaran::outline
    };
    guard(env, |env| write_bytes(env, write(graph.get()?).as_bytes()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphMinimise<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
    bounds_and_role: JByteArray<'local>,
) -> Handle<Graph> {
    guard(env, |env| {
        let (bounds, role): (Bounds, Option<String>) = read_json(env, &bounds_and_role)?;
        Ok(Handle::new(match role {
            Some(role) => lts::view(graph.get()?, &role, bounds.limits()?)?,
            None => lts::minimise(graph.get()?, bounds.limits()?)?,
        }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphBisimilar(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    a: Handle<Graph>,
    b: Handle<Graph>,
) -> jboolean {
    guard_primitive(env, || Ok(lts::bisimilar(a.get()?, b.get()?)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphTwin(
    env: EnvUnowned<'_>,
    _: JClass<'_>,
    whole: Handle<Graph>,
    part: Handle<Graph>,
) -> jint {
    guard_primitive(env, || {
        Ok(lts::find_bisimilar_state(whole.get()?, part.get()?).map_or(-1, |state| state as jint))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphDifference<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    old: Handle<Graph>,
    new: Handle<Graph>,
    bounds_and_cover: JByteArray<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let (bounds, cover): (Bounds, Vec<_>) = read_json(env, &bounds_and_cover)?;
        write_json(
            env,
            &lts::difference(old.get()?, new.get()?, &cover, bounds.limits()?)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_graphLint<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    graph: Handle<Graph>,
    request: JByteArray<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let report = lint::check(graph.get()?, &read_json(env, &request)?)?;
        write_json(env, &report)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_entente_impl_bridge_Native_labelParse<'local>(
    env: EnvUnowned<'local>,
    _: JClass<'local>,
    text: JByteArray<'local>,
) -> JByteArray<'local> {
    guard(env, |env| {
        let label = Label::parse(json::text(&read_bytes(env, &text)?)?);
        write_json(env, &label)
    })
}
