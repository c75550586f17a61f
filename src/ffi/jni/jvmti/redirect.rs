//! Applies [`Redirects`] to the classes that are loaded, and to those that are loaded later.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use jni::Env;
use jni::objects::JObject;
use jni::sys::{JNIEnv, jfieldID, jint, jobject};
use once_cell::sync::OnceCell;

use super::class_file::{self, CAN_RETRANSFORM_CLASSES};
use super::{Jvmti, RawEnv};
use crate::bytecode::Redirects;

const CAN_GET_CONSTANT_POOL: u32 = 35;

struct Installed {
    redirects: Redirects,
    /// The loader of the replacements. This global reference is never freed, because the JVM would
    /// go on calling the hook after it had unloaded this library.
    loader: jobject,
    parent_field: jfieldID,
}

// SAFETY: a global reference and a field's id are valid on every thread.
unsafe impl Send for Installed {}
// SAFETY: as above.
unsafe impl Sync for Installed {}

static INSTALLED: OnceCell<Installed> = OnceCell::new();

impl Installed {
    /// Whether classes of this loader can call the replacements. It runs no Java code.
    ///
    /// # Safety
    /// `jni` must be this thread's, and `loader` null or a reference to a class loader.
    unsafe fn is_visible_from(&self, jni: *mut JNIEnv, loader: jobject) -> bool {
        // SAFETY: each reference that is made here is deleted once.
        unsafe {
            let functions = &(**jni).v1_2;
            let mut current = (functions.NewLocalRef)(jni, loader);
            while !current.is_null() {
                let is_ours = (functions.IsSameObject)(jni, current, self.loader);
                let child = current;
                current = match is_ours {
                    true => null_mut(),
                    false => (functions.GetObjectField)(jni, child, self.parent_field),
                };
                (functions.DeleteLocalRef)(jni, child);
                if is_ours {
                    return true;
                }
            }
        }
        false
    }

    fn concerns(&self, jvmti: &Jvmti, env: &Env<'_>, class: jobject) -> Option<bool> {
        let (mut loader, mut count, mut size, mut pool) = (null_mut(), 0, 0, null_mut());
        // SAFETY: these are GetClassLoader and GetConstantPool, on a live local reference.
        unsafe {
            let signature = jvmti.class_signature(&JObject::from_raw(env, class))?;
            if self.redirects.spares(signature.strip_prefix(b"L")?) {
                return Some(false);
            }
            call!(jvmti, 57, class => jobject, &mut loader => &mut jobject)?;
            let is_visible = self.is_visible_from(env.get_raw(), loader);
            env.delete_local_ref(JObject::from_raw(env, loader));
            if !is_visible {
                return Some(false);
            }
            call!(jvmti, 146, class => jobject, &mut count => &mut jint, &mut size => &mut jint,
                &mut pool => &mut *mut u8)?;
            let pool = jvmti.array(pool, size as usize)?;
            Some(self.redirects.concern(&pool, count as usize))
        }
    }
}

unsafe extern "system" fn on_class_file(
    raw: RawEnv,
    jni: *mut c_void,
    _redefined: jobject,
    loader: jobject,
    name: *const c_char,
    _domain: jobject,
    length: jint,
    bytes: *const u8,
    new_length: *mut jint,
    new_bytes: *mut *mut u8,
) {
    // The checker compares a class with its source, so it must see the class as it was compiled.
    if loader.is_null() || name.is_null() || class_file::is_being_read() {
        return;
    }
    let Some(installed) = INSTALLED.get() else {
        return;
    };
    // SAFETY: the JVM passes a C string, that many bytes, and two places for an answer.
    _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| unsafe {
        if !installed.redirects.spares(CStr::from_ptr(name).to_bytes())
            && installed.is_visible_from(jni.cast(), loader)
        {
            let class = std::slice::from_raw_parts(bytes, length as usize);
            if let Some(changed) = installed.redirects.apply(class) {
                class_file::answer(raw, &changed, new_length, new_bytes);
            }
        }
    }));
}

fn retransform(jvmti: &Jvmti, classes: &[jobject]) -> Option<()> {
    // SAFETY: this is RetransformClasses, on live references.
    unsafe { call!(jvmti, 152, classes.len() as jint => jint, classes.as_ptr() => *const jobject) }
}

/// Redirects the calls of every class that can see `loader`'s. Only the first call has an effect.
pub fn redirect(env: &Env<'_>, redirects: Redirects, loader: &JObject<'_>) -> Option<()> {
    let jvmti = Jvmti::new(env, &[CAN_RETRANSFORM_CLASSES, CAN_GET_CONSTANT_POOL])?;
    let jni = env.get_raw();
    // SAFETY: `loader` is a class loader, so its class has or inherits this field.
    let installed = unsafe {
        let functions = &(**jni).v1_2;
        let class = (functions.FindClass)(jni, c"java/lang/ClassLoader".as_ptr());
        let descriptor = c"Ljava/lang/ClassLoader;".as_ptr();
        let field = (functions.GetFieldID)(jni, class, c"parent".as_ptr(), descriptor);
        Installed {
            redirects,
            parent_field: (!field.is_null()).then_some(field)?,
            loader: (functions.NewGlobalRef)(jni, loader.as_raw()),
        }
    };
    let installed = INSTALLED.try_insert(installed).ok()?;
    class_file::set_callback(&jvmti, on_class_file as *const c_void)?;
    class_file::set_hook(&jvmti, true)?;

    let (mut count, mut classes) = (0, null_mut());
    // SAFETY: this is GetLoadedClasses, which gives references in the current frame.
    let loaded = unsafe {
        call!(jvmti, 78, &mut count => &mut jint, &mut classes => &mut *mut jobject)?;
        // Only the JVM's checking mode counts references, and it allows no more than this.
        ((**jni).v1_2.EnsureLocalCapacity)(jni, count.min(65_000) + 16);
        jvmti.array(classes, count as usize)?
    };
    // The checking mode would count local references against the hook's own small allowance.
    // SAFETY: each local reference is deleted once, after its last use.
    let keep_if_concerned = |&class: &jobject| unsafe {
        let is_concerned = installed.concerns(&jvmti, env, class) == Some(true);
        let kept = is_concerned.then(|| ((**jni).v1_2.NewGlobalRef)(jni, class));
        ((**jni).v1_2.DeleteLocalRef)(jni, class);
        kept
    };
    let concerned: Vec<_> = loaded.iter().filter_map(keep_if_concerned).collect();
    if retransform(&jvmti, &concerned).is_none() {
        // A class that cannot be linked must not keep the others from being changed.
        concerned
            .chunks(1)
            .for_each(|class| _ = retransform(&jvmti, class));
    }
    for class in concerned {
        // SAFETY: this is one of the global references made above.
        unsafe { ((**jni).v1_2.DeleteGlobalRef)(jni, class) };
    }
    Some(())
}
