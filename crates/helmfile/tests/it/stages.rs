//! A later file that depends on more than plain files loads at its turn.

use crate::support::{Project, selected};

const FIRST: &str = "releases: [{name: first, chart: c}]";
const FIRST_WITH_HOOK: &str =
    "releases: [{name: first, chart: c, hooks: [{events: [postsync], command: x}]}]";
const RUNS_A_COMMAND: &str = "releases: [{name: {{ exec \"echo\" (list \"second\") }}, chart: c}]";

fn project(first: &str, second: &str) -> Project {
    Project::new(&[
        (
            "helmfile.yaml",
            "helmfiles: [folder/*]\nreleases: [{name: top, chart: c}]",
        ),
        ("folder/1.yaml.gotmpl", first),
        ("folder/2.yaml.gotmpl", second),
        ("command.yaml.gotmpl", "a: {{ exec \"echo\" (list) }}"),
        ("plain.yaml", "a: 1"),
    ])
}

fn stages(project: &Project) -> Vec<String> {
    let mut walk = project.loader().walk();
    std::iter::from_fn(|| walk.next_stage().unwrap())
        .map(|stage| selected(&stage).join(" "))
        .collect()
}

#[test]
fn plain_files_are_one_stage() {
    let second = "releases: [{name: second, chart: c, values: [../plain.yaml]}]";
    assert_eq!(
        stages(&project(FIRST_WITH_HOOK, second)),
        ["first second top"]
    );
}

#[test]
fn each_kind_of_side_effect_waits_for_its_turn() {
    for second in [
        RUNS_A_COMMAND,
        "environments: {default: {secrets: [../plain.yaml]}}\n---\nreleases: [{name: second, chart: c}]",
        "releases: [{name: second, chart: c, values: [../command.yaml.gotmpl]}]",
        "releases: [{name: second, chart: c, secrets: [../plain.yaml]}]",
        "releases: [{name: second, chart: c, set: [{name: a, value: 'ref+test://a'}]}]",
        "releases: [{name: second, chart: c, hooks: [{events: [prepare], command: x}]}]",
    ] {
        let project = project(FIRST, second);
        let mut walk = project.loader().walk();
        assert_eq!(
            selected(&walk.next_stage().unwrap().unwrap()),
            ["first"],
            "{second}"
        );
        assert_eq!(project.calls(), [""; 0]);
        assert_eq!(
            walk.pending(),
            ["folder/2.yaml.gotmpl", "helmfile.yaml"].map(|name| project.path(name))
        );
        let stage = walk.next_stage().unwrap().unwrap();
        assert_eq!(selected(&stage), ["second", "top"]);
        assert_eq!((stage[0].index, &stage[0].after[..]), (1, &[0][..]));
        assert!(walk.next_stage().unwrap().is_none());
    }
}

#[test]
fn a_file_that_waits_for_no_release_does_not_begin_a_stage() {
    let unselected = project(FIRST, RUNS_A_COMMAND)
        .with(|options| options.selectors = vec!["name!=first".into()]);
    assert_eq!(stages(&unselected), ["second top"]);
    assert_eq!(unselected.calls(), ["echo"]);
    let parallel =
        project(FIRST, RUNS_A_COMMAND).with(|options| options.file = Some("folder".into()));
    assert_eq!(stages(&parallel), ["first second"]);
}

#[test]
fn a_file_that_a_hook_may_write_is_read_after_the_hook() {
    let second = "releases: [{name: {{ readFile \"../made\" }}, chart: c}]";
    assert!(project(FIRST, second).loader().walk().next_stage().is_err());
    let project = project(FIRST_WITH_HOOK, second);
    let mut walk = project.loader().walk();
    walk.next_stage().unwrap();
    project.write("made", "made");
    assert_eq!(
        selected(&walk.next_stage().unwrap().unwrap()),
        ["made", "top"]
    );
}

#[test]
fn a_fault_in_a_later_plain_file_stops_the_first_stage() {
    assert!(
        project(FIRST_WITH_HOOK, "relases: []")
            .loader()
            .walk()
            .next_stage()
            .is_err()
    );
}

#[test]
fn a_need_on_a_later_file_draws_it_in() {
    let first = "releases: [{name: first, chart: c, needs: [second]}]";
    assert_eq!(
        stages(&project(first, RUNS_A_COMMAND)),
        ["first second top"]
    );
}

#[test]
fn a_need_on_an_earlier_stage_is_linked() {
    let second = RUNS_A_COMMAND.replace("chart: c", "chart: c, needs: [first]");
    let project = project(FIRST, &second);
    let mut walk = project.loader().walk();
    let first = walk.next_stage().unwrap().unwrap()[0].releases[0].key;
    assert_eq!(
        walk.next_stage().unwrap().unwrap()[0].releases[0].needs[0].release,
        first
    );
}

#[test]
fn a_parents_values_and_hooks_wait_for_its_sub_helmfiles() {
    for key in [
        "values: [command.yaml.gotmpl]",
        "hooks: [{events: [prepare], command: x}]",
    ] {
        let project = project(FIRST, "releases: []");
        project.write(
            "helmfile.yaml",
            format!("helmfiles: [folder/*]\nreleases: [{{name: top, chart: c, {key}}}]"),
        );
        assert_eq!(stages(&project), ["first", "top"]);
    }
}

#[test]
fn state_values_that_a_hook_may_write_again_are_read_after_the_hook() {
    for (head, generated) in [
        (
            "environments: {default: {values: [../made.yaml]}}",
            "name: NAME",
        ),
        ("values: [../made.yaml]", "name: NAME"),
        ("bases: [../made.yaml]", "values: [{name: NAME}]"),
    ] {
        let second = format!("{head}\n---\nreleases: [{{name: {{{{ .Values.name }}}}, chart: c}}]");
        let [plain, hooked] = [FIRST, FIRST_WITH_HOOK].map(|first| project(first, &second));
        plain.write("made.yaml", generated.replace("NAME", "old"));
        assert_eq!(stages(&plain), ["first old top"]);
        hooked.write("made.yaml", generated.replace("NAME", "old"));
        let mut walk = hooked.loader().walk();
        assert_eq!(selected(&walk.next_stage().unwrap().unwrap()), ["first"]);
        hooked.write("made.yaml", generated.replace("NAME", "new"));
        assert_eq!(
            selected(&walk.next_stage().unwrap().unwrap()),
            ["new", "top"]
        );
    }
}

#[test]
fn values_may_change_if_they_ask_a_program_or_a_hook_may_write_their_file() {
    for (key, expected) in [
        (
            "values: [plain.yaml], secrets: [plain.yaml]",
            [false, false],
        ),
        ("values: [missing.yaml]", [false, true]),
        ("values: [command.yaml.gotmpl]", [true, true]),
        ("set: [{name: a, value: 'ref+test://a'}]", [true, true]),
    ] {
        let project = project(FIRST, FIRST);
        project.write(
            "helmfile.yaml",
            format!("releases: [{{name: a, chart: c, {key}}}]"),
        );
        let state = project.state();
        let may_change = |after_hooks| state.values_may_change(&state.releases[0], after_hooks);
        assert_eq!([false, true].map(may_change), expected, "{key}");
        assert_eq!(project.calls(), [""; 0]);
    }
}
