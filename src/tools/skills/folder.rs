//! The files that a skill offers. Every path here is made of names that a folder listed, never of
//! the model's text, so none can lead out of the skill.

use std::collections::VecDeque;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

/// Ends a listing in a large tree of folders that hold no files.
const MAX_FOLDERS: usize = 2000;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Miss {
    Outside,
    Absent,
    Ambiguous,
}

/// The file or folder that `written` names, with either slash and in any letter case.
pub(super) fn resolve(root: &Path, written: &str) -> Result<PathBuf, Miss> {
    let written = written.trim();
    if written.starts_with(['/', '\\']) {
        return Err(Miss::Outside);
    }
    let mut names = Vec::new();
    for name in written.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or(Miss::Outside)?),
            name => names.push(name),
        }
    }
    names.into_iter().try_fold(root.to_owned(), |folder, name| {
        let (entries, lower) = (entries(&folder), name.to_lowercase());
        let alike: Vec<_> = entries.iter().filter(|e| e.name.to_lowercase() == lower).collect();
        match (alike.iter().find(|entry| entry.name == name), alike.as_slice()) {
            (Some(entry), _) | (None, [entry]) => Ok(folder.join(&entry.name)),
            (None, []) => Err(Miss::Absent),
            (None, _) => Err(Miss::Ambiguous),
        }
    })
}

/// The files under `folder`, shallowest first, so that one deep tree crowds out nothing.
pub(super) fn walk(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let mut folders = VecDeque::from([folder.to_owned()]);
    let files_of_next = move || {
        let folder = folders.pop_front()?;
        let (inner, files): (Vec<_>, _) = entries(&folder).into_iter().partition(|e| e.is_folder);
        folders.extend(inner.iter().map(|entry| folder.join(&entry.name)));
        Some(files.into_iter().map(move |entry| folder.join(entry.name)))
    };
    std::iter::from_fn(files_of_next).take(MAX_FOLDERS).flatten()
}

/// What the model calls `path`.
pub(super) fn name(root: &Path, path: &Path) -> String {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(MAIN_SEPARATOR, "/")
}

struct Entry {
    name: String,
    is_folder: bool,
}

/// Sorted, and without links, hidden files and what package managers leave behind.
fn entries(folder: &Path) -> Vec<Entry> {
    let offered = |entry: std::fs::DirEntry| {
        let (name, kind) = (entry.file_name().into_string().ok()?, entry.file_type().ok()?);
        let is_hidden = name.starts_with('.') || name == "node_modules" || name == "__pycache__";
        (!is_hidden && (kind.is_dir() || kind.is_file()))
            .then_some(Entry { name, is_folder: kind.is_dir() })
    };
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let mut entries: Vec<_> = listed.filter_map(offered).collect();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries
}
