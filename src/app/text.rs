//! An app's files as text, however an editor saved them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

pub const MAX_FILE_MIB: u64 = 16;

/// Reads UTF-8, or UTF-16 with a byte order mark. The text has no such mark, and `\n` ends its lines.
pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_up_to(path, MAX_FILE_MIB)
}

pub fn read_text_up_to(path: &Path, max_mib: u64) -> io::Result<String> {
    let invalid = |reason: &str| io::Error::new(ErrorKind::InvalidData, reason);
    // Opening a named pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    let size = File::open(path)?.take((max_mib << 20) + 1).read_to_end(&mut bytes)?;
    if size as u64 > max_mib << 20 {
        return Err(invalid(&format!("it is larger than {max_mib} MiB")));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(invalid("it is not UTF-8 text"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
