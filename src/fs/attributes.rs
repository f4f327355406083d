//! Copies a file's access control list (ACL) and its other extended attributes to the file that will replace it.

use std::fs::File;
use std::io;

/// Copies the extended attributes of `from` to `to`, and skips those that this user may not set.
///
/// Fails if the ACL cannot be copied. In a file with an ACL, the mode's group bits hold the ACL's mask, so copying only
/// the mode could give the file's group more rights than it had.
#[cfg(target_os = "linux")]
pub fn copy(from: &File, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
    use rustix::io::Errno;

    const ACCESS_LIST: &[u8] = b"system.posix_acl_access";
    /// These attributes sign the old content, so they would make the new file look tampered with.
    const SIGNATURES: [&[u8]; 2] = [b"security.ima", b"security.evm"];
    /// The kernel's size limit for a list of attribute names, and for one value.
    const LARGEST: usize = 64 << 10;

    let is_unavailable = |errno: Errno| {
        matches!(errno, Errno::NODATA | Errno::PERM | Errno::ACCESS) || super::is_unsupported(&errno.into())
    };
    let mut list = vec![0; LARGEST];
    let len = match flistxattr(from, &mut list[..]) {
        Err(errno) if is_unavailable(errno) => return Ok(()),
        result => result?,
    };
    let mut names: Vec<&[u8]> = list[..len].split(|&byte| byte == 0).collect();
    names.retain(|name| !name.is_empty() && !SIGNATURES.contains(name));
    // ACLs are copied last, because an ACL can remove our right to set the other attributes.
    names.sort_by_key(|name| name.starts_with(b"system."));

    // The new file may have inherited its folder's default ACL, which the old file need not have.
    if let Err(errno) = fremovexattr(to, ACCESS_LIST)
        && !is_unavailable(errno)
    {
        return Err(errno.into());
    }
    for name in names {
        let mut value = vec![0; LARGEST];
        let copied = fgetxattr(from, name, &mut value[..])
            .and_then(|len| fsetxattr(to, name, &value[..len], XattrFlags::empty()));
        match copied {
            // An ordinary user may not set some attributes, such as a security label.
            Err(errno) if name != ACCESS_LIST && is_unavailable(errno) => {}
            result => result?,
        }
    }
    Ok(())
}

/// Copies the ACL and the extended attributes of `from` to `to`, if the file system supports them.
#[cfg(target_vendor = "apple")]
#[expect(unsafe_code, reason = "the standard library copies attributes only along with a file's content")]
pub fn copy(from: &File, to: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let flags = libc::COPYFILE_ACL | libc::COPYFILE_XATTR;
    // SAFETY: both descriptors are open while the files are borrowed, and copyfile(3) allows a null state.
    if unsafe { libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), flags) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if super::is_unsupported(&error) { Ok(()) } else { Err(error) }
}
