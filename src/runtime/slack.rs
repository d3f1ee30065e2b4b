//! Giving back the memory that only work needs.

/// Keeps large blocks in mappings of their own. glibc would stop that once one is freed, and then never give back what
/// indexing has used.
pub fn prepare() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no precondition. The value is the default, and setting it is what keeps it.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

/// Returns freed heap to the system, and unmaps the program's code, which Linux maps in far larger pieces than a tick runs.
/// The code stays in the page cache while there is room, so a wake maps it again without reading the disk.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn release() {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" fn unmap(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, with that many headers.
        let (base, headers) = unsafe {
            ((*object).dlpi_addr, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()))
        };
        let page = rustix::param::page_size();
        for segment in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
            let start = (base + segment.p_vaddr) as usize;
            let (first, end) = (start.next_multiple_of(page), (start + segment.p_filesz as usize) / page * page);
            // SAFETY: these are whole pages of a read-only mapping of a file, which the next touch maps again as they were.
            unsafe { libc::madvise(first as *mut c_void, end.saturating_sub(first), libc::MADV_DONTNEED) };
        }
        // The first object is the program. Libraries are shared with others, and left alone.
        1
    }

    // SAFETY: neither call has a precondition, and `unmap` uses no data pointer.
    unsafe {
        libc::malloc_trim(0);
        libc::dl_iterate_phdr(Some(unmap), std::ptr::null_mut());
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release() {}
