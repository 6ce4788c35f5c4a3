//! Which releases are selected, and in which order states and releases come.

use davit_helmfile::{NeedsPolicy, ReleaseKey};

use crate::support::{Project, brief, selected};

const CHAIN: &str = "values: [{off: {enabled: false}}]\nreleases:\n\
    - {name: z, chart: c, needs: [m, m]}\n- {name: m, chart: c, needs: [a]}\n\
    - {name: other, chart: c}\n- {name: a, chart: c, condition: off.enabled}";

fn select(project: Project, selector: &str, needs: NeedsPolicy) -> Project {
    project.with(|options| (options.selectors, options.needs) = (vec![selector.into()], needs))
}

#[test]
fn releases_come_by_level_and_then_as_declared() {
    let states = Project::plain(CHAIN).load();
    assert_eq!(selected(&states), ["other", "m", "z"]);
    let levels: Vec<_> = states[0]
        .releases
        .iter()
        .map(|r| (r.level, r.needs.len()))
        .collect();
    assert_eq!(levels, [(2, 1), (1, 1), (0, 0), (0, 0)]);
}

#[test]
fn the_needs_policy_decides_about_unselected_needs() {
    let with = |policy| select(Project::plain(CHAIN), "name=z", policy);
    assert_eq!(selected(&with(NeedsPolicy::Skip).load()), ["z"]);
    assert_eq!(
        brief(&with(NeedsPolicy::Require).error()),
        "helmfile.yaml:3: `z` needs `m`, which is not selected"
    );
    for policy in [NeedsPolicy::Include, NeedsPolicy::IncludeTransitive] {
        assert_eq!(selected(&with(policy).load()), ["a", "m", "z"]);
        assert!(with(policy).warnings()[0].ends_with("although its condition is off"));
    }
}

#[test]
fn needing_an_uninstalled_release_fails_only_on_request() {
    let project = Project::plain(
        "releases: [{name: a, chart: c, needs: [b]}, {name: b, chart: c, installed: false}]",
    );
    let expected = "helmfile.yaml:1: `a` needs `b`, which has `installed: false`";
    assert_eq!(project.warnings(), [expected]);
    assert_eq!(
        brief(
            &project
                .with(|options| options.enforce_needs_are_installed = true)
                .error()
        ),
        expected
    );
}

#[test]
fn needs_reach_into_earlier_and_later_files() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "helmfiles: [a.yaml, b.yaml]\nreleases: [{name: top, chart: c, needs: [a]}]",
        ),
        ("a.yaml", "releases: [{name: a, chart: c, needs: [b]}]"),
        ("b.yaml", "releases: [{name: b, chart: c}]"),
    ]);
    let states = project.load();
    let need_of = |state: usize| states[state].releases[0].needs[0].release;
    assert_eq!(
        [need_of(0), need_of(2)],
        [1, 0].map(|state| ReleaseKey { state, index: 0 })
    );
    let project = select(project, "name=top", NeedsPolicy::Include);
    assert_eq!(selected(&project.load()), ["a", "b", "top"]);
    project.write("b.yaml", "releases: [{name: b, chart: c, needs: [top]}]");
    assert!(
        project
            .error()
            .message
            .ends_with("cycle: a -> b -> top -> a")
    );
}

#[test]
fn faults_in_needs_count_only_in_files_with_a_selected_release() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "helmfiles: [bad.yaml]\nreleases: [{name: top, chart: c}]",
        ),
        (
            "bad.yaml",
            "releases: [{name: a, chart: c, needs: [gone, a]}]",
        ),
    ]);
    assert!(project.error().message.contains("no such release"));
    assert_eq!(
        selected(&select(project, "name=top", NeedsPolicy::Skip).load()),
        ["top"]
    );
}

#[test]
fn the_files_of_a_folder_run_in_parallel_unless_told_otherwise() {
    let project = Project::new(&[
        ("helmfile.yaml", "helmfiles: [first.yaml, folder]"),
        ("first.yaml", "releases: []"),
        ("folder/a.yaml", "helmfiles: [../elsewhere/child.yaml]"),
        ("folder/b.yaml", "releases: []"),
        ("elsewhere/child.yaml", "releases: []"),
    ]);
    let after = |project: &Project| {
        project
            .load()
            .iter()
            .map(|state| state.after.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        after(&project),
        [vec![], vec![0], vec![1], vec![0], vec![2, 3]]
    );
    assert_eq!(project.load()[1].folder, project.path("elsewhere"));
    let project = project.with(|options| options.sequential_helmfiles = true);
    assert_eq!(
        after(&project),
        [vec![], vec![0], vec![1], vec![2], vec![3]]
    );
}

#[test]
fn parallel_files_each_keep_their_own_folder() {
    let project = Project::new(&[]);
    for index in 0..40 {
        project.write(
            &format!("helmfile.d/{index:02}.yaml"),
            format!("helmfiles: [../{index}/h.yaml.gotmpl]"),
        );
        project.write(
            &format!("{index}/h.yaml.gotmpl"),
            "releases: [{name: {{ readFile \"name\" }}, chart: c}]",
        );
        project.write(&format!("{index}/name"), format!("r{index}"));
    }
    let expected: Vec<_> = (0..40).map(|index| format!("r{index}")).collect();
    assert_eq!(selected(&project.load()), expected);
}
