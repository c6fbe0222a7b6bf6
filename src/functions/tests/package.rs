use std::fs::{self, File};

use tempfile::tempdir;

use super::*;
use crate::functions::package::{Output, Package};

#[test]
fn a_file_is_zipped_as_it_was_checked_whatever_a_save_or_an_import_does_meanwhile() {
    let (folder, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    write(&folder, "notes.txt", "checked");
    let output = Output::check(&elsewhere.path().join("app.zip")).unwrap();
    let package = Package::of(&app_in(&folder, []), &output).unwrap();

    write(&folder, "notes.txt", "saved");
    fs::write(package.trial_folder().join("notes.txt"), "imported").unwrap();
    package.write(&output).unwrap();

    let mut zip = zip::ZipArchive::new(File::open(output.path()).unwrap()).unwrap();
    assert_eq!(std::io::read_to_string(zip.by_name("notes.txt").unwrap()).unwrap(), "checked");
}
