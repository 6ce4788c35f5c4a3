//! Where files are found.

use crate::support::{Project, brief, selected};

#[test]
fn the_folders_name_is_never_a_glob() {
    let project = Project::new(&[
        ("a [b] *c/helmfile.yaml", "bases: [base.yaml]"),
        ("a [b] *c/base.yaml", "helmfiles: ['[^x]*/**.yaml']"),
        (
            "a [b] *c/.hidden/h.yaml",
            "values: [v.txt]\nreleases: [{name: found, chart: c}]",
        ),
        ("a [b] *c/.hidden/v.txt", "a: 1"),
    ]);
    assert_eq!(selected(&project.load()), ["found"]);
}

#[test]
fn dot_dot_leaves_the_real_folder_behind_a_link() {
    let project = Project::new(&[
        ("real/inner/helmfile.yaml", "bases: [../base.yaml]"),
        ("real/base.yaml", "releases: [{name: found, chart: c}]"),
    ]);
    std::os::unix::fs::symlink(project.path("real/inner"), project.path("link")).unwrap();
    let project = project.with(|options| options.file = Some("link/helmfile.yaml".into()));
    assert_eq!(selected(&project.load()), ["found"]);
}

#[test]
fn exactly_one_default_name_must_be_there() {
    let project = Project::new(&[]);
    assert!(
        project
            .error()
            .message
            .starts_with("there is no helmfile.yaml")
    );
    project.write("helmfile.yaml", "releases: [{name: a, chart: c}]");
    assert_eq!(selected(&project.load()), ["a"]);
    project.write("helmfile.d/b.yaml", "");
    assert_eq!(
        project.error().message,
        "helmfile.yaml and helmfile.d are there at once"
    );
}

#[test]
fn bases_values_and_sub_helmfiles_may_be_remote() {
    let project = Project::new(&[
        (
            "helmfile.yaml",
            "bases: [https://remote/far/base.yaml]\nhelmfiles: [https://remote/far/sub.yaml]",
        ),
        (
            "far/base.yaml",
            "values: [https://remote/far/values.yaml]\nreleases: [{name: '{{ .Values.a }}', chart: c}]",
        ),
        ("far/values.yaml", "a: top"),
        ("far/sub.yaml", "releases: [{name: sub, chart: c}]"),
    ]);
    assert_eq!(selected(&project.load()), ["sub", "top"]);
    let project = project.with(|o| {
        drop(
            o.env
                .insert("HELMFILE_DISABLE_INSECURE_FEATURES".into(), "1".into()),
        )
    });
    assert!(brief(&project.error()).ends_with("turns remote files off"));
}

#[test]
fn a_missing_git_branch_counts_as_a_missing_file_on_request() {
    let release = "releases: [{name: a, chart: c, missingFileHandler: Warn, values: ['git::https://host/r@v.yaml?ref=gone']}]";
    assert!(
        Project::plain(release)
            .error()
            .message
            .contains("not found")
    );
    let lenient = Project::plain(&format!(
        "missingFileHandlerConfig: {{ignoreMissingGitBranch: true}}\n{release}"
    ));
    assert!(lenient.warnings()[0].ends_with("is skipped"));
}
