//! Runs davit and helmfile on the same files, and compares what they print and write.
//!
//! A file in `cases/` starts with one line for each run: the exit code that both must give,
//! environment variables, and the arguments. The project's files follow, each under `-- path --`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::{DAVIT, Folder, Ran};

macro_rules! cases {
    ($($test:ident: $file:literal,)*) => {$(
        #[test]
        fn $test() {
            compare(include_str!(concat!("cases/", $file)));
        }
    )*};
}

cases! {
    bases_and_parts_merge_alike: "bases.txt",
    every_key_is_read_and_printed_alike: "every-key.txt",
    hcl_values_evaluate_alike: "hcl.txt",
    hooks_run_with_the_same_data: "hooks.txt",
    lock_files_pin_alike: "lock-files.txt",
    needs_and_conditions_resolve_alike: "needs.txt",
    release_templates_apply_alike: "release-templates.txt",
    release_values_merge_alike: "release-values.txt",
    state_values_layer_alike: "state-values.txt",
    sub_helmfiles_load_alike: "sub-helmfiles.txt",
    template_functions_give_the_same: "functions.txt",
}

fn compare(case: &str) {
    let mut sections = case.split("\n-- ");
    let runs = sections.next().unwrap();
    let folder = Folder::new();
    for section in sections {
        let (name, text) = section.split_once(" --").unwrap();
        folder.write(
            name,
            format!("{text}\n")
                .strip_prefix('\n')
                .unwrap()
                .trim_end()
                .to_owned()
                + "\n",
        );
    }
    let inputs = files_in(&folder.path(""));
    for line in runs.lines() {
        let words: Vec<_> = line.split(' ').collect();
        let variables: Vec<_> = words[1..]
            .iter()
            .map_while(|word| word.split_once('='))
            .collect();
        let [theirs, ours] = ["helmfile", DAVIT].map(|program| {
            let mut command = folder.command(program, &words[1 + variables.len()..]);
            let ran = Ran::of(command.envs(variables.iter().copied()));
            assert_eq!(
                ran.code,
                words[0].parse().ok(),
                "{program}: {line}\n{}",
                ran.stderr
            );
            let mut written = files_in(&folder.path(""));
            written.retain(|path, _| !inputs.contains_key(path));
            written
                .keys()
                .for_each(|path| fs_err::remove_file(path).unwrap());
            (ran.stdout, written)
        });
        if words[0] == "0" {
            assert_eq!(ours, theirs, "{line}");
        }
    }
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut files = BTreeMap::new();
    for entry in fs_err::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(&path));
        } else {
            files.insert(path.clone(), fs_err::read_to_string(path).unwrap());
        }
    }
    files
}
