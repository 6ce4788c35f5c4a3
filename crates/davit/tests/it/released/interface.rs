//! What needs no cluster: flags, resource fields, chart values, lock files and the published ConfigMaps.

use std::collections::BTreeSet;

use davit_gocompat::yaml::{self, Dialect};
use serde_json::{Value, json};

use super::{assert_keeps, fields, project, read, read_gzip, releases};
use crate::sources::server::ChartRepository;
use crate::support::{DAVIT, Folder, Ran, repository};

fn documents(text: &str) -> Vec<Value> {
    let parsed = yaml::parse_all(text, Dialect::Kubernetes).unwrap();
    parsed.iter().map(|document| json!(document)).collect()
}

/// The commands, flags, values of flags, variables and exit codes in a command reference, each after its heading.
fn offered(reference: &str) -> BTreeSet<String> {
    fn quoted(text: &str) -> impl Iterator<Item = &str> {
        text.split('`').skip(1).step_by(2)
    }
    let mut found = BTreeSet::new();
    let mut heading = "";
    for line in reference.lines() {
        if let Some(title) = line.strip_prefix("## ") {
            heading = title;
            found.insert(title.to_owned());
        } else if let Some((names, meaning)) = line.split_once("` | ") {
            let values = meaning.split_once("One of ").map_or("", |(_, rest)| rest);
            let variable = meaning
                .split_once("Variable: ")
                .map_or("", |(_, rest)| rest);
            for name in quoted(names) {
                // The word that stands for a flag's value may change, but not whether it takes one.
                let name = name
                    .split_once(' ')
                    .map_or(name.to_owned(), |(flag, _)| format!("{flag} VALUE"));
                let details = quoted(values).chain(quoted(variable));
                found.extend(details.map(|detail| format!("{heading}: {name}: {detail}")));
                found.insert(format!("{heading}: {name}"));
            }
        }
    }
    found
}

/// Other tests hold the two references to what the binaries accept.
#[test]
fn every_released_command_flag_variable_and_exit_code_remains() {
    for release in releases() {
        for name in ["commands", "controller-flags"] {
            let released = offered(&read(&release.join(format!("{name}.txt"))));
            assert!(
                released
                    .iter()
                    .any(|item| item.ends_with("--kubeconfig VALUE"))
            );
            let today = offered(&read(&repository(&format!("docs/{name}.md"))));
            assert_keeps(name, &released, &today);
        }
    }
}

/// What each served version of some CRDs accepts, and apart from that what it requires.
fn resource_fields(crds: &str) -> [BTreeSet<String>; 2] {
    fn visit(path: &str, schema: &Value, found: &mut [BTreeSet<String>; 2]) {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        found[0].insert(format!("{path}: {}", schema["type"]));
        found[0].extend(list("enum").map(|value| format!("{path} = {value}")));
        found[1].extend(list("required").map(|name| format!("{path} requires {name}")));
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            visit(&format!("{path}.{name}"), property, found);
        }
        for key in ["items", "additionalProperties"] {
            if schema[key].is_object() {
                visit(&format!("{path}[]"), &schema[key], found);
            }
        }
    }
    let mut found = Default::default();
    for crd in documents(crds) {
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let name = format!("{}/{}", crd["metadata"]["name"], version["name"]);
            visit(&name, &version["schema"]["openAPIV3Schema"], &mut found);
        }
    }
    found
}

#[test]
fn every_released_resource_field_remains_and_none_became_required() {
    let [accepted, required] = resource_fields(&Folder::new().davit(&["crds"]).exits(0).stdout);
    for release in releases() {
        let [was_accepted, was_required] =
            resource_fields(&read_gzip(&release.join("crds.yaml.gz")));
        assert_keeps("the CRDs", &was_accepted, &accepted);
        // An object that did not exist then may require what it likes.
        let stricter: Vec<_> = (required.difference(&was_required))
            .filter_map(|rule| Some((rule, rule.split_once(" requires ")?.0)))
            .filter(|(_, parent)| was_accepted.contains(&format!("{parent}: \"object\"")))
            .collect();
        assert!(stricter.is_empty(), "{stricter:#?}");
    }
}

#[test]
fn the_controllers_chart_takes_every_released_value() {
    let chart = repository("charts/davit-controller");
    let today = fields(&documents(&read(&chart.join("values.yaml")))[0]);
    for release in releases() {
        let values = release.join("chart-values.yaml");
        assert_keeps("the chart", &fields(&documents(&read(&values))[0]), &today);
        let mut helm = Folder::new().command("helm", &["template", "davit"]);
        helm.current_dir(&release).arg(&chart).arg("-f").arg(values);
        helm.arg("--set=clusterName=shop,region=us-east-1,image.repository=example.invalid/davit");
        assert!(
            Ran::of(&mut helm)
                .exits(0)
                .stdout
                .contains("kind: Deployment")
        );
    }
}

#[test]
fn a_released_lock_file_still_pins_its_chart() {
    let site = ChartRepository::new(&["app-1.0.0", "app-1.1.0"]);
    for release in releases() {
        let lock = read(&release.join("helmfile.lock"));
        let recorded_url = documents(&lock)[0]["dependencies"][0]["repository"].clone();
        let lock = lock.replace(recorded_url.as_str().unwrap(), &site.server.url);
        let folder = project();
        let template = || {
            let mut davit = folder.command(DAVIT, &["-f=locked/helmfile.yaml.gotmpl", "template"]);
            Ran::of(davit.env("REPOSITORY", &site.server.url))
                .exits(0)
                .stdout
        };
        assert!(template().contains("app-1.1.0"));
        folder.write("locked/helmfile.lock", lock);
        assert!(template().contains("app-1.0.0"));
    }
}

#[test]
fn a_plan_takes_subnets_and_prices_from_the_released_config_maps() {
    for release in releases() {
        let folder = project();
        folder.write(
            "cluster.json",
            read_gzip(&release.join("configmaps.json.gz")),
        );
        let arguments = "plan --cluster cluster.json --capacity capacity.yaml --output json";
        let ran = folder.davit(&arguments.split(' ').collect::<Vec<_>>());
        let plan: Value = serde_json::from_str(&ran.exits(0).stdout).unwrap();
        let then: Value = serde_json::from_str(&read(&release.join("json/plan.json"))).unwrap();
        assert_eq!(plan["priceSource"], then["priceSource"]);
        assert_eq!(plan["newNodes"][0]["subnet"], then["newNodes"][0]["subnet"]);
        // No node is in this zone, so its count is the ConfigMap's own.
        assert_eq!(plan["subnets"][1]["free"], then["subnets"][1]["free"]);
    }
}
