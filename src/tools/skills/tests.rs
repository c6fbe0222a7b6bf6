use std::fs;

use super::folder::{Miss, name, resolve, walk};
use super::*;

fn tree(files: &[&str]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for file in files {
        let path = top.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, file).unwrap();
    }
    top
}

#[test]
fn files_are_listed_shallowest_first() {
    let top = tree(&["a/b/c.md", "a/z.md", "b/.env", "b/x.py", "z.md", "node_modules/m.js"]);
    let names: Vec<_> = walk(top.path()).map(|path| name(top.path(), &path)).collect();
    assert_eq!(names, ["z.md", "a/z.md", "b/x.py", "a/b/c.md"]);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_differ_only_in_case_must_be_exact() {
    let top = tree(&["Notes.md", "notes.md"]);
    assert_eq!(resolve(top.path(), "notes.md"), Ok(top.path().join("notes.md")));
    assert_eq!(resolve(top.path(), "Notes.md"), Ok(top.path().join("Notes.md")));
    assert_eq!(resolve(top.path(), "NOTES.md"), Err(Miss::Ambiguous));
}

#[cfg(unix)]
#[test]
fn no_name_leads_to_a_file_that_is_not_listed() {
    let top = tree(&["secret", "skill/a/file", "skill/file", "skill/.env", "skill/.git/file"]);
    let root = top.path().join("skill");
    std::os::unix::fs::symlink(top.path(), root.join("up")).unwrap();
    std::os::unix::fs::symlink(top.path().join("secret"), root.join("a/secret")).unwrap();
    let outside = top.path().to_str().unwrap();
    let names = ["..", ".", "", "a", "A", "file", "secret", "up", ".env", ".git", "skill", outside];
    let (mut rng, mut reached) = (fastrand::Rng::with_seed(1), std::collections::BTreeSet::new());
    for _ in 0..5000 {
        let parts: Vec<_> = (0..rng.u8(1..5)).map(|_| rng.choice(names).unwrap()).collect();
        let written = parts.join(rng.choice(["/", "\\"]).unwrap());
        reached.extend(resolve(&root, &written).map(|path| name(&root, &path)));
    }
    assert_eq!(Vec::from_iter(reached), ["", "a", "a/file", "file"]);
}

#[test]
fn the_pages_of_any_text_fit_and_add_up_to_it() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let letter = |rng: &mut fastrand::Rng| rng.choice(['a', '\n', 'é', '😀']).unwrap();
        let text: String = (0..rng.usize(..2000)).map(|_| letter(&mut rng)).collect();
        let (room, mut read) = (rng.usize(220..900), String::new());
        loop {
            let page = page(&text, "a.md", read.len(), room).unwrap();
            assert!(page.len() <= room);
            let Some((part, notice)) = page.split_once("\n[truncated") else {
                assert_eq!(read + &page, text);
                break;
            };
            read += part;
            assert!(notice.ends_with(&format!("offset {}]", read.len())));
        }
    }
}
