//! Normalises and compares paths. Windows and macOS accept several spellings of one folder, so this module decides
//! which spellings are equal, and which one we store and show.

use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

/// Returns `path` with its links resolved, and without the `\\?\` prefix of Windows. No client writes that prefix, and
/// the standard library adds it again when a path is long.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if cfg!(windows)
        && let Some(text) = real.to_str()
    {
        return Ok(without_verbatim_prefix(text).into());
    }
    Ok(real)
}

/// Returns the `real_path`, or the absolute path if the file does not exist.
pub fn real_or_absolute(path: &Path) -> io::Result<PathBuf> {
    super::if_present(real_path(path))?.map_or_else(|| std::path::absolute(path), Ok)
}

/// Returns the folder that contains `path`. A root is its own parent.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// Removes the `\\?\` prefix of Windows from a folder that an agent has saved. Codex sometimes saves that prefix.
pub fn plain_folder_name(folder: String) -> String {
    if cfg!(windows) { without_verbatim_prefix(&folder) } else { folder }
}

/// Returns whether `real` is on a Windows network share. The path must have its links resolved, which turns a mapped
/// drive letter into the name of its share.
pub fn is_on_windows_share(real: &Path) -> bool {
    matches!(real.components().next(), Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::UNC(..)))
}

/// Returns the working directory that a client reports when it is started in `folder`. Node resolves links, but keeps
/// the letter of a mapped or substituted drive.
pub fn working_folder(folder: &Path) -> io::Result<PathBuf> {
    let real = real_path(folder)?;
    if !cfg!(windows) {
        return Ok(real);
    }
    let absolute = std::path::absolute(folder)?;
    let plain = PathBuf::from(without_verbatim_prefix(&absolute.to_string_lossy()));
    let drive = plain.ancestors().last().unwrap_or(&plain);
    Ok(on_drive(real, drive, &real_path(drive)?))
}

/// Returns whether two paths are spellings of the same folder. Agents may change the spelling where the system accepts
/// both: they use lower case on Windows, and composed Unicode (NFC) on macOS.
pub fn is_same_folder(first: &Path, second: &Path) -> bool {
    let (Some(first), Some(second)) = (first.to_str(), second.to_str()) else { return first == second };
    if cfg!(windows) {
        return windows_key(first) == windows_key(second);
    }
    Path::new(&composed(first)) == Path::new(&composed(second))
}

/// Returns `path` in composed Unicode (NFC). macOS can store an accent as a separate character, and clients combine it
/// with its letter.
#[cfg(target_os = "macos")]
pub fn composed(path: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfc(path).collect()
}

/// Returns `path` unchanged. Outside macOS, composed and decomposed accents make different file names.
#[cfg(not(target_os = "macos"))]
pub fn composed(path: &str) -> String {
    path.to_owned()
}

/// Removes the `\\?\` prefix from a drive or share path. A volume without a drive letter keeps the prefix, because it
/// has no other form.
fn without_verbatim_prefix(path: &str) -> String {
    if let Some(share) = path.strip_prefix(r"\\?\UNC\") {
        return format!(r"\\{share}");
    }
    match path.strip_prefix(r"\\?\") {
        Some(rest) if rest.get(1..2) == Some(":") => rest.to_owned(),
        _ => path.to_owned(),
    }
}

/// Returns a string that is equal for all the ways in which Windows can spell one absolute path.
fn windows_key(path: &str) -> String {
    let backslashed = path.replace('/', r"\");
    without_verbatim_prefix(&backslashed).trim_end_matches('\\').to_lowercase()
}

/// Rewrites `real` as a path on `drive`, which is mapped to the folder `mapped_to`. A path outside that folder is
/// returned unchanged.
fn on_drive(real: PathBuf, drive: &Path, mapped_to: &Path) -> PathBuf {
    match real.strip_prefix(mapped_to) {
        // Joining an empty path leaves a trailing separator, which collecting the components removes.
        Ok(below) if drive != mapped_to => drive.join(below).components().collect(),
        _ => real,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drive_and_a_share_lose_the_verbatim_prefix_at_any_length() {
        let long = format!(r"C:\{}", r"folder\".repeat(50));
        assert_eq!(without_verbatim_prefix(&format!(r"\\?\{long}")), long);
        assert_eq!(without_verbatim_prefix(r"\\?\UNC\server\share\app"), r"\\server\share\app");
        for kept in [r"\\server\share", r"C:\app", r"\\?\Volume{1b3b1146}\app"] {
            assert_eq!(without_verbatim_prefix(kept), kept);
        }
    }

    #[test]
    fn windows_has_many_spellings_of_one_folder() {
        for spelling in [r"c:\jörg\my app", r"C:\JÖRG\My App\", "C:/Jörg/My App", r"\\?\C:\Jörg\My App"] {
            assert_eq!(windows_key(spelling), windows_key(r"C:\Jörg\My App"), "{spelling}");
        }
        assert_eq!(windows_key(r"\\?\UNC\Server\Share\app"), windows_key("//server/share/app"));
        assert_ne!(windows_key(r"C:\app"), windows_key(r"D:\app"));
    }

    #[test]
    fn case_and_accents_count_only_where_the_system_tells_them_apart() {
        let is_same = |first: &str, second: &str| is_same_folder(first.as_ref(), second.as_ref());
        assert!(is_same("/srv/app/", "/srv/app"));
        assert_eq!(is_same("/srv/App", "/srv/app"), cfg!(windows));
        assert_eq!(is_same("/srv/cafe\u{301}", "/srv/caf\u{e9}"), cfg!(target_os = "macos"));
    }

    #[test]
    fn a_mapped_drive_keeps_its_letter_unless_a_link_leads_off_it() {
        let through_drive = |real: &str| on_drive(real.into(), "/z".as_ref(), "/server/share".as_ref());
        assert_eq!(through_drive("/server/share/app"), Path::new("/z/app"));
        assert_eq!(through_drive("/server/share"), Path::new("/z"));
        assert_eq!(through_drive("/elsewhere/app"), Path::new("/elsewhere/app"));
    }
}
