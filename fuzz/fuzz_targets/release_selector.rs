//! A `--selector` is refused, or selects the releases that each of its tests selects.
#![no_main]

use davit_helmfile::LoadOptions;
use libfuzzer_sys::fuzz_target;

const STATE: &str = "releases:
- {name: a, chart: c, labels: {k: v}}
- {name: b, chart: c, labels: {k: w, é: '1'}}";

fn select(selector: &str) -> Option<[bool; 2]> {
    let loader = davit_fuzz::loader(LoadOptions {
        base_dir: "/".into(),
        file: Some("-".into()),
        stdin: Some(STATE.into()),
        selectors: vec![selector.into()],
        ..LoadOptions::default()
    });
    let states = loader.ok()?.load_all().unwrap();
    Some([0, 1].map(|index| states[0].releases[index].selected))
}

fuzz_target!(|text: &str| {
    if let Some(selected) = select(text) {
        let tests = text.split(',').map(|test| select(test).unwrap());
        let by_all = tests.fold([true; 2], |[a, b], [c, d]| [a && c, b && d]);
        assert_eq!(selected, by_all);
    }
});
