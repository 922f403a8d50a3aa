//! NVIDIA's three libraries, loaded while the program runs, behind safe wrappers.

pub(crate) mod blas;
pub(crate) mod driver;
pub(crate) mod nvrtc;
pub(crate) mod search;

/// An address in a GPU's memory.
pub(crate) type Address = u64;

/// A pointer to one of NVIDIA's objects, which only its library follows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Opaque<T>(T);

// SAFETY: NVIDIA's objects belong to a context or to the process, and not to a thread.
unsafe impl<T> Send for Opaque<*mut T> {}
// SAFETY: the libraries lock what they share, and our wrappers need `&mut` to change the rest.
unsafe impl<T> Sync for Opaque<*mut T> {}

/// Declares a table of a library's functions, each checked against cudarc's binding in `sys`.
///
/// cudarc can open a library only by a fixed name on the linker's path. That suits the driver,
/// but NVRTC and cuBLASLt lie wherever a toolkit or a Python package put them.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)+) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        $(const _: unsafe fn($($argument),*) -> $result = sys::$name;)+

        impl Functions {
            /// The library must stay loaded for as long as the table is used.
            fn of(library: &libloading::Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: the constant above shows that this is the function's type.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("it lacks ", stringify!($name)))?,)+
                })
            }
        }
    };
}
use functions;
