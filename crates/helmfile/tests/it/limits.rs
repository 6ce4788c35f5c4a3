//! Input that would never end is refused, and large input is not.

use crate::support::{Project, brief, selected};

#[test]
fn cycles_of_files_are_named() {
    for (key, what) in [("helmfiles", "sub-helmfiles"), ("bases", "bases")] {
        let project = Project::new(&[
            ("a.yaml", &format!("{key}: [b.yaml]")),
            ("b.yaml", &format!("\n{key}: [./a.yaml]")),
        ]);
        assert_eq!(
            brief(&project.error()),
            format!("b.yaml:2: the {what} form a cycle: a.yaml -> b.yaml -> a.yaml")
        );
    }
}

#[test]
fn chains_and_doubling_files_stop_at_a_limit() {
    for key in ["helmfiles", "bases"] {
        for (files, repeats) in [(70, 1), (30, 2)] {
            let project = Project::new(&[("0.yaml", "")]);
            for index in 0..files {
                let next = vec![format!("{}.yaml", index + 1); repeats].join(", ");
                project.write(&format!("{index}.yaml"), format!("{key}: [{next}]"));
            }
            project.write(&format!("{files}.yaml"), "");
            assert!(
                project.error().message.contains("the limit of"),
                "{}",
                project.error()
            );
        }
    }
}

#[test]
fn doubling_templates_stop_at_a_limit() {
    let template = |n: usize| {
        format!(
            "  t{n}: {{inherit: [{{template: t{0}}}, {{template: t{0}}}]}}\n",
            n + 1
        )
    };
    let templates: String = (0..40).map(template).collect();
    let text =
        format!("templates:\n{templates}  t40: {{}}\nreleases: [{{inherit: [{{template: t0}}]}}]");
    assert!(
        Project::plain(&text)
            .error()
            .message
            .contains("limit of 1000 inherited templates")
    );
}

#[test]
fn endless_hcl_stops_at_a_limit() {
    let chain = |step: fn(usize) -> String, count: usize| {
        (0..count)
            .map(|n| format!("v{n} = {}\n", step(n + 1)))
            .collect::<String>()
            + &format!("v{count} = \"x\"")
    };
    let project = Project::plain("values: [v.hcl]");
    for body in [
        chain(|n| format!("[hv.v{n}, hv.v{n}]"), 40),
        chain(|n| format!("\"${{hv.v{n}}}${{hv.v{n}}}\""), 40),
        chain(|n| format!("hv.v{n}"), 2000),
        format!("a = {}1{}", "[".repeat(5000), "]".repeat(5000)),
        format!("a = {}1", "-".repeat(50_000)),
        format!("a = {}1", "1 + ".repeat(50_000)),
        format!("a = ({}1)", "true ? 1 :\n".repeat(50_000)),
        "a = setproduct(range(999), range(999), range(999))".to_owned(),
    ] {
        project.write("v.hcl", format!("values {{\n{body}\n}}\n"));
        assert!(
            project.error().message.contains("limit"),
            "{}",
            project.error()
        );
    }
}

#[test]
fn parts_and_the_size_of_hcl_have_a_limit() {
    assert_eq!(
        brief(&Project::plain(&"#\n---\n".repeat(1001)).error()),
        "helmfile.yaml:2000: the file has more parts than the limit of 1000"
    );
    let project = Project::plain("values: [v.hcl]");
    project.write("v.hcl", " ".repeat(2 << 20));
    assert!(project.error().message.contains("limit of 1 MiB"));
}

#[test]
fn decoded_documents_cannot_pile_up() {
    let project = Project::templated(
        "{{ $all := list }}{{ range $i := 8 }}\n\
         {{ $all = print $i `: '` (repeat 100000 `:`) `'` | fromYaml | append $all }}{{ end }}",
    );
    assert!(project.error().message.contains("limit of 8000000 items"));
}

#[test]
fn a_thousand_sub_helmfiles_in_one_long_chain_of_needs_load() {
    let project = Project::plain("helmfiles: [sub/*.yaml]");
    for index in 0..1000_usize {
        let needs = index
            .checked_sub(1)
            .map(|earlier| format!("r{earlier}"))
            .unwrap_or_default();
        project.write(
            &format!("sub/{index:04}.yaml"),
            format!("releases: [{{name: r{index}, chart: c, needs: [{needs}]}}]"),
        );
    }
    let all = selected(&project.load());
    assert_eq!((all.len(), &*all[999]), (1000, "r999"));
    assert_eq!(
        selected(&project.loader().walk().next_stage().unwrap().unwrap()),
        all
    );
}
