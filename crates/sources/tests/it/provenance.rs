//! What goes through `helm pull`: `verify`, and the schemes of plugins.

use std::fs;
use std::path::Path;

use davit_sources::{ChartRequest, Scope};

use crate::bed::{Bed, declared, fails, request, with_password};
use crate::server::ChartRepository;

#[test]
fn a_chart_must_be_signed_by_a_key_of_the_keyring() {
    let (site, bed) = (ChartRepository::new(&["plain-1.0.0"]), Bed::new());
    bed.write(
        "signed/Chart.yaml",
        "apiVersion: v2\nname: signed\nversion: 1.0.0\n",
    );
    let script = format!(
        "export GNUPGHOME=$PWD/g; mkdir -m 700 g; trap 'gpgconf --kill gpg-agent' EXIT
         for name in ours theirs; do
           gpg --batch --passphrase '' --quick-generate-key $name rsa2048 sign never; gpg --export $name > $name.gpg
         done
         gpg --export-secret-keys ours > secret.gpg
         helm package signed --sign --key ours --keyring secret.gpg --destination {0}; helm repo index {0}",
        site.root.display()
    );
    bed.run("sh", &["-ec", &script]);
    site.require_password();
    let repositories = with_password(&site.server.url, "open-sesame");
    let scope = Scope::new(&bed.root, &repositories);
    let verified = |name, keyring| {
        bed.sources().chart(
            &scope,
            ChartRequest {
                verify: true,
                keyring: Some(Path::new(keyring)),
                ..request(name, "1.0.0")
            },
        )
    };

    bed.chart(&repositories, "r/plain", "1.0.0").unwrap();
    fails(verified("r/plain", "ours.gpg"), "provenance");
    let archive = verified("r/signed", "ours.gpg").unwrap();
    assert_eq!(
        fs::read(archive.path).unwrap(),
        fs::read(site.root.join("signed-1.0.0.tgz")).unwrap()
    );
    fails(verified("r/signed", "theirs.gpg"), "unknown entity");
    site.server.take();
    verified("r/signed", "ours.gpg").unwrap();
    assert_eq!(site.server.take_targets(), [""; 0]);
    assert!(!bed.path("home/helm/repositories.yaml").exists());

    let local = |keyring| {
        bed.sources().verify(
            &scope,
            &site.root.join("signed-1.0.0.tgz"),
            Some(Path::new(keyring)),
        )
    };
    local("ours.gpg").unwrap();
    fails(local("theirs.gpg"), "unknown entity");
}

#[test]
fn a_plugin_downloads_its_own_scheme_under_both_helms() {
    let site = ChartRepository::new(&["app-1.0.0", "app-1.1.0"]);
    for helm in [
        "helm".to_owned(),
        std::env::var("DAVIT_TEST_HELM3").expect("scripts/test sets DAVIT_TEST_HELM3"),
    ] {
        let (bed, repositories) = (Bed::new(), declared("shelf://charts"));
        let scope = Scope {
            helm: &helm,
            ..Scope::new(&bed.root, &repositories)
        };
        fails(bed.sources().chart(&scope, request("r/app", "")), "shelf");

        let manifest =
            "name: shelf\nversion: 0.1.0\ndownloaders:\n- {command: get, protocols: [shelf]}\n";
        bed.write("home/helm/plugins/shelf/plugin.yaml", manifest);
        bed.script(
            "home/helm/plugins/shelf/get",
            &format!("cat {}/\"${{4##*/}}\"", site.root.display()),
        );
        let version = |name, version| {
            bed.sources()
                .chart(&scope, request(name, version))
                .unwrap()
                .version
        };
        assert_eq!(version("r/app", ""), "1.1.0");
        assert_eq!(version("r/app", "~1.0"), "1.0.0");
        assert_eq!(version("shelf://charts/app-1.1.0.tgz", ""), "1.1.0");
    }
}
