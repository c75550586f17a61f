//! Reads the class file of a loaded class.
//!
//! The JVM shows one only to an agent that retransforms the class. So this starts a
//! retransformation, copies the bytes, and answers with a class file that is not valid. The JVM
//! then refuses the change and leaves the class as it was, with its compiled code.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use jni::Env;
use jni::objects::JObject;
use jni::sys::{jint, jlong, jobject};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::{Jvmti, RawEnv};

pub const CAN_RETRANSFORM_CLASSES: u32 = 37;
const CLASS_FILE_LOAD_HOOK: jint = 54;

thread_local! {
    /// Empty while this thread waits for a class file, and `None` at other times.
    static WANTED: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

/// The JVM calls this on any thread that loads or redefines a class, while the event is on.
unsafe extern "system" fn on_class_file(
    raw: RawEnv,
    _jni: *mut c_void,
    redefined: jobject,
    _loader: jobject,
    _name: *const c_char,
    _domain: jobject,
    length: jint,
    bytes: *const u8,
    new_length: *mut jint,
    new_bytes: *mut *mut u8,
) {
    _ = WANTED.try_with(|wanted| {
        let mut wanted = wanted.borrow_mut();
        let Some(copy) = wanted.as_mut().filter(|_| !redefined.is_null()) else {
            return;
        };
        // SAFETY: the JVM passes that many bytes, and two places for an answer.
        unsafe {
            *copy = std::slice::from_raw_parts(bytes, length as usize).to_vec();
            answer(raw, &[0], new_length, new_bytes);
        }
    });
}

/// Whether this thread is inside [`class_file`].
pub fn is_being_read() -> bool {
    WANTED.try_with(|it| it.borrow().is_some()).unwrap_or(false)
}

/// Answers a hook's call with another class file.
///
/// # Safety
/// The other arguments must be those of that call.
pub unsafe fn answer(raw: RawEnv, class: &[u8], length: *mut jint, bytes: *mut *mut u8) {
    // SAFETY: this is Allocate, whose memory the JVM frees when it is given as the answer.
    unsafe {
        if call!(Jvmti(raw), 46, class.len() as jlong => jlong, bytes => *mut *mut u8).is_some() {
            (*bytes).copy_from_nonoverlapping(class.as_ptr(), class.len());
            length.write(class.len() as jint);
        }
    }
}

/// An environment of its own, so that a program which reads no class does not get the capability.
fn reader(env: &Env<'_>) -> Option<Mutex<Jvmti>> {
    let jvmti = Jvmti::new(env, &[CAN_RETRANSFORM_CLASSES])?;
    set_callback(&jvmti, on_class_file as *const c_void)?;
    Some(Mutex::new(jvmti))
}

/// `hook` must be a function like [`on_class_file`].
pub fn set_callback(jvmti: &Jvmti, hook: *const c_void) -> Option<()> {
    let callbacks = [null(), null(), null(), null(), hook];
    // SAFETY: this is SetEventCallbacks, whose table has the hook in its fifth place.
    unsafe {
        call!(jvmti, 122, callbacks.as_ptr() => *const *const c_void,
            size_of_val(&callbacks) as jint => jint)
    }
}

pub fn set_hook(jvmti: &Jvmti, is_on: bool) -> Option<()> {
    type Function = unsafe extern "C" fn(RawEnv, jint, jint, jobject, ...) -> jint;
    // SAFETY: this is SetEventNotificationMode, the second function, for all threads.
    let status = unsafe {
        let function = (*jvmti.0).add(1).cast::<Option<Function>>().read()?;
        function(jvmti.0, is_on.into(), CLASS_FILE_LOAD_HOOK, null_mut())
    };
    (status == 0).then_some(())
}

pub fn class_file(env: &Env<'_>, class: &JObject<'_>) -> Option<Vec<u8>> {
    static READER: OnceCell<Option<Mutex<Jvmti>>> = OnceCell::new();
    let jvmti = READER.get_or_init(|| reader(env)).as_ref()?.lock();
    set_hook(&jvmti, true)?;
    WANTED.set(Some(Vec::new()));
    // SAFETY: this is RetransformClasses, on one class. It is meant to fail.
    unsafe { call!(jvmti, 152, 1 => jint, &class.as_raw() => &jobject) };
    set_hook(&jvmti, false);
    WANTED.take()
}
