//! Lets a Java object own a Rust value, which crosses JNI as its address in a `long`.
//!
//! The Java side is `Handle.java`. Each value is stored with its type, so passing the wrong kind of
//! handle is an error and not undefined behaviour.

use std::any::TypeId;
use std::marker::PhantomData;

use jni::sys::jlong;

use crate::{Error, Result};

/// The address of a `T`, as a native method's parameter or result.
///
/// The Java owner keeps a parameter's value alive until the method returns.
#[repr(transparent)]
pub struct Handle<T>(jlong, PhantomData<T>);

/// Leads every allocation, so that one native method frees values of any type.
struct Header {
    type_id: TypeId,
    free: unsafe fn(jlong),
}

#[repr(C)]
struct Owned<T> {
    header: Header,
    value: T,
}

impl<T: Send + 'static> Handle<T> {
    /// Gives a value away. The Java side must wrap the result in an owner at once.
    pub fn new(value: T) -> Self {
        let header = Header {
            type_id: TypeId::of::<T>(),
            // SAFETY: `free` calls this once, with the address made below.
            free: |address| drop(unsafe { Box::from_raw(address as *mut Owned<T>) }),
        };
        let owned = Box::into_raw(Box::new(Owned { header, value }));
        Self(owned as jlong, PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Result<&T>
    where
        T: Sync,
    {
        // SAFETY: the owner keeps the value alive, and `owned` has checked its type.
        Ok(unsafe { &(*self.owned()?).value })
    }

    /// # Safety
    /// The host must let only one thread at a time use this handle.
    #[inline]
    pub unsafe fn get_mut(&mut self) -> Result<&mut T> {
        // SAFETY: as in `get`, and the caller vouches for exclusive use.
        Ok(unsafe { &mut (*self.owned()?).value })
    }

    #[inline]
    fn owned(&self) -> Result<*mut Owned<T>> {
        // SAFETY: a live address other than 0 came from `new`, so a header leads it.
        let header = unsafe { (self.0 as *const Header).as_ref() };
        match header {
            Some(header) if header.type_id == TypeId::of::<T>() => Ok(self.0 as *mut Owned<T>),
            _ => Err(wrong_handle(std::any::type_name::<T>())),
        }
    }
}

/// What a native method returns while it throws.
impl<T> Default for Handle<T> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

#[cold]
fn wrong_handle(expected: &str) -> Error {
    Error::Internal(format!("Expected a live handle of {expected}."))
}

/// # Safety
/// `address` must come from [`Handle::new`], and must not be in use now or later.
pub unsafe fn free(address: jlong) {
    // SAFETY: the caller vouches for the address.
    unsafe { ((*(address as *const Header)).free)(address) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn a_handle_owns_its_value_and_knows_its_type() {
        let shared = Arc::new(7);
        let mut handle = Handle::new(Arc::clone(&shared));
        assert_eq!(handle.get(), Ok(&shared));
        assert_eq!(unsafe { handle.get_mut() }.map(|value| **value), Ok(7));
        assert!(Handle::<String>(handle.0, PhantomData).get().is_err());
        assert!(Handle::<String>::default().get().is_err());
        unsafe { free(handle.0) };
        assert_eq!(Arc::strong_count(&shared), 1);
    }
}
