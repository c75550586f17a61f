//! The few functions of the JVM Tool Interface that read methods and stacks, made safe.
//!
//! None of them initialises a class or throws. A failure of any kind is `None`.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use jni::Env;
use jni::objects::JObject;
use jni::sys::{JNI_OK, jint, jlong, jmethodID, jobject};
use once_cell::sync::OnceCell;

const VERSION_1_2: jint = 0x3001_0200;
const CAN_GET_BYTECODES: u32 = 3;
const CAN_GET_SOURCE_FILE_NAME: u32 = 11;
const CAN_GET_LINE_NUMBERS: u32 = 12;

/// Calls the function that has this number in the JVMTI specification, and gives `None` if it
/// fails. The arguments after the environment are listed with their C types.
macro_rules! call {
    ($jvmti:expr, $number:literal $(, $argument:expr => $type:ty)*) => {{
        type Function = unsafe extern "system" fn(RawEnv $(, $type)*) -> jint;
        let raw: RawEnv = $jvmti.0;
        let function = (*raw).add($number - 1).cast::<Option<Function>>().read();
        function.filter(|function| function(raw $(, $argument)*) == 0).map(|_| ())
    }};
}

mod class_file;
mod redirect;

pub use class_file::class_file;
pub use redirect::redirect;

/// Points to a pointer to the table of functions.
type RawEnv = *const *const *const c_void;

pub struct Jvmti(RawEnv);

// SAFETY: an environment may be used by any thread of the JVM, and lives as long as the JVM.
unsafe impl Send for Jvmti {}
// SAFETY: as above.
unsafe impl Sync for Jvmti {}

/// HotSpot checks a method's id on each use, so it is harmless once its class is unloaded.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct MethodId(jmethodID);

#[repr(C)]
pub struct Frame {
    pub method: MethodId,
    /// The offset into the method's bytecode, or -1 if it is native.
    pub offset: jlong,
}

#[repr(C)]
struct Line {
    offset: jlong,
    number: jint,
}

/// An array that the JVM allocated, and that is given back when dropped.
pub struct Allocation<'a, T> {
    jvmti: &'a Jvmti,
    start: NonNull<T>,
    length: usize,
}

impl<T> Deref for Allocation<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the JVM filled this many elements, and they are ours until `drop`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for Allocation<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this is Deallocate, on memory from the same environment.
        unsafe { call!(self.jvmti, 47, self.start.as_ptr().cast() => *mut u8) };
    }
}

impl Jvmti {
    /// Asks the JVM for an environment on the first call only.
    pub fn get(env: &Env<'_>) -> Option<&'static Self> {
        static JVMTI: OnceCell<Option<Jvmti>> = OnceCell::new();
        let wanted = [
            CAN_GET_BYTECODES,
            CAN_GET_SOURCE_FILE_NAME,
            CAN_GET_LINE_NUMBERS,
        ];
        JVMTI.get_or_init(|| Self::new(env, &wanted)).as_ref()
    }

    fn new(env: &Env<'_>, capabilities: &[u32]) -> Option<Self> {
        let (vm, mut raw) = (env.get_java_vm().ok()?.get_raw(), null_mut());
        // SAFETY: the JVM is running, and this thread is one of its own.
        if unsafe { ((**vm).v1_2.GetEnv)(vm, &mut raw, VERSION_1_2) } != JNI_OK || raw.is_null() {
            return None;
        }
        let jvmti = Self(raw.cast_const().cast());
        // The capabilities are C bit fields, which a big-endian target fills from the top.
        let mut wanted = [0_u32; 4];
        for &number in capabilities {
            wanted[number as usize / 32] |= 1 << (number % 32);
        }
        if cfg!(target_endian = "big") {
            wanted = wanted.map(u32::reverse_bits);
        }
        // SAFETY: this is AddCapabilities, which reads 16 bytes.
        unsafe { call!(jvmti, 142, &wanted => &[u32; 4]) }?;
        Some(jvmti)
    }

    /// # Safety
    /// `start` must be null, or an array of this length from this environment.
    unsafe fn array<T>(&self, start: *mut T, length: usize) -> Option<Allocation<'_, T>> {
        Some(Allocation {
            jvmti: self,
            start: NonNull::new(start)?,
            length,
        })
    }

    /// # Safety
    /// `start` must be null, or a C string from this environment.
    unsafe fn text(&self, start: *mut c_char) -> Option<Allocation<'_, u8>> {
        // SAFETY: the caller vouches for the string.
        unsafe {
            let length = CStr::from_ptr(NonNull::new(start)?.as_ptr()).count_bytes();
            self.array(start.cast(), length)
        }
    }

    /// The class's name in the form `Ljava/lang/String;`.
    pub fn class_signature(&self, class: &JObject<'_>) -> Option<Allocation<'_, u8>> {
        let mut text = null_mut();
        // SAFETY: this is GetClassSignature, whose last result is optional.
        unsafe {
            call!(self, 48, class.as_raw() => jobject, &mut text => &mut *mut c_char,
                null_mut() => *mut *mut c_char)?;
            self.text(text)
        }
    }

    pub fn is_initialised(&self, class: &JObject<'_>) -> bool {
        const INITIALISED: jint = 4;
        let mut status = 0;
        // SAFETY: this is GetClassStatus.
        unsafe { call!(self, 49, class.as_raw() => jobject, &mut status => &mut jint) };
        status & INITIALISED != 0
    }

    pub fn source_file(&self, class: &JObject<'_>) -> Option<Allocation<'_, u8>> {
        let mut text = null_mut();
        // SAFETY: this is GetSourceFileName.
        unsafe {
            call!(self, 50, class.as_raw() => jobject, &mut text => &mut *mut c_char)?;
            self.text(text)
        }
    }

    /// The methods that a class declares. Unlike JNI's lookup, this does not initialise it.
    pub fn methods(&self, class: &JObject<'_>) -> Option<Allocation<'_, MethodId>> {
        let (mut count, mut methods) = (0, null_mut());
        // SAFETY: this is GetClassMethods.
        unsafe {
            call!(self, 52, class.as_raw() => jobject, &mut count => &mut jint,
                &mut methods => &mut *mut MethodId)?;
            self.array(methods, count as usize)
        }
    }

    /// A method's name and descriptor, in the JVM's modified UTF-8.
    pub fn name(&self, method: MethodId) -> Option<(Allocation<'_, u8>, Allocation<'_, u8>)> {
        let (mut name, mut descriptor) = (null_mut(), null_mut());
        // SAFETY: this is GetMethodName, whose last result is optional.
        unsafe {
            call!(self, 64, method => MethodId, &mut name => &mut *mut c_char,
                &mut descriptor => &mut *mut c_char, null_mut() => *mut *mut c_char)?;
            self.text(name).zip(self.text(descriptor))
        }
    }

    /// A new local reference to the class that declares a method.
    pub fn owner<'local>(&self, env: &Env<'local>, method: MethodId) -> Option<JObject<'local>> {
        let mut class = null_mut();
        // SAFETY: this is GetMethodDeclaringClass, which gives a reference in the current frame.
        unsafe {
            call!(self, 65, method => MethodId, &mut class => &mut jobject)?;
            Some(JObject::from_raw(env, class))
        }
    }

    pub fn bytecode(&self, method: MethodId) -> Option<Allocation<'_, u8>> {
        let (mut count, mut code) = (0, null_mut());
        // SAFETY: this is GetBytecodes.
        unsafe {
            call!(self, 75, method => MethodId, &mut count => &mut jint,
                &mut code => &mut *mut u8)?;
            self.array(code, count as usize)
        }
    }

    /// The line of a method's first instruction that has one.
    pub fn first_line(&self, method: MethodId) -> Option<jint> {
        let (mut count, mut lines) = (0, null_mut());
        // SAFETY: this is GetLineNumberTable.
        let lines = unsafe {
            call!(self, 70, method => MethodId, &mut count => &mut jint,
                &mut lines => &mut *mut Line)?;
            self.array(lines, count as usize)?
        };
        Some(lines.iter().min_by_key(|line| line.offset)?.number)
    }

    /// A thread's whole stack at one moment, innermost frame first.
    pub fn stack(&self, thread: &JObject<'_>) -> Option<Vec<Frame>> {
        let mut room: jint = 256;
        loop {
            let (mut frames, mut count) = (Vec::with_capacity(room as usize), 0);
            // SAFETY: this is GetStackTrace, which fills `count` frames and no more than `room`.
            unsafe {
                call!(self, 104, thread.as_raw() => jobject, 0 => jint, room => jint,
                    frames.as_mut_ptr() => *mut Frame, &mut count => &mut jint)?;
                frames.set_len(count as usize);
            }
            if count < room {
                return Some(frames);
            }
            room = room.checked_mul(8)?;
        }
    }
}
