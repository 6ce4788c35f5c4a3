//! go-getter's parameters and logins.

use std::fs;
use std::io::Write;

use davit_sources::{Refresh, Result};

use crate::bed::{Bed, fails};
use crate::server::{BASIC, Server, file, response};

/// Serves the bed's folder, which has `bundle.tar` and `bundle.tar.gz` with one `values.yaml`.
fn site() -> (Bed, Server) {
    let bed = Bed::new();
    bed.write("values.yaml", "v: bundled");
    bed.run(
        "sh",
        &["-c", "tar cf bundle.tar values.yaml && gzip -k bundle.tar"],
    );
    let root = bed.root.clone();
    (bed, Server::new(move |request| file(&root, request)))
}

fn fetched(bed: &Bed, address: &str) -> Result<String> {
    let path = bed.sources().remote(address, Refresh::Ranges)?;
    Ok(fs::read_to_string(path).unwrap())
}

fn digest(bed: &Bed, algorithm: &str, name: &str) -> String {
    let printed = bed.run(&format!("{algorithm}sum"), &[name]);
    printed.split(' ').next().unwrap().to_owned()
}

#[test]
fn a_checksum_in_each_form_is_verified_and_not_sent() {
    let (bed, server) = site();
    let with = |checksum: &str| {
        let url = &server.url;
        fetched(
            &bed,
            &format!("http::{url}/bundle.tar.gz@values.yaml?checksum={checksum}"),
        )
    };
    fails(
        with(&format!("sha256:{}", "0".repeat(64))),
        "but the address asks for sha256:000",
    );
    assert_eq!(bed.cached(), [""; 0]);
    assert_eq!(server.take_targets(), ["/bundle.tar.gz"]);
    for algorithm in ["md5", "sha1", "sha256", "sha512"] {
        let hex = digest(&bed, algorithm, "bundle.tar.gz");
        for checksum in [format!("{algorithm}:{hex}"), hex.to_uppercase()] {
            assert_eq!(with(&checksum).unwrap(), "v: bundled");
        }
        // The archive is in the cache by now, and is verified all the same.
        fails(
            with(&digest(&bed, algorithm, "values.yaml")),
            "the download has the checksum",
        );
    }
    for bad in ["", "crc32:00", "sha256:abc"] {
        fails(with(bad), "a checksum is md5:");
    }
    let listed = format!("file:{}/SUMS", server.url);
    for flags in ["", "--tag", "--binary"] {
        bed.run(
            "sh",
            &[
                "-c",
                &format!("sha256sum {flags} bundle.tar bundle.tar.gz > SUMS"),
            ],
        );
        assert_eq!(with(&listed).unwrap(), "v: bundled", "{flags}");
    }
    bed.run("sh", &["-c", "sha256sum bundle.tar > SUMS"]);
    fails(with(&listed), "it lists no checksum for bundle.tar.gz");
    let plain = format!(
        "{}/values.yaml?checksum=sha1:{}",
        server.url,
        "0".repeat(40)
    );
    fails(fetched(&bed, &plain), "the download has the checksum");
}

#[test]
fn a_new_checksum_replaces_the_cached_archive() {
    let (bed, server) = site();
    for text in ["v: first", "v: second"] {
        bed.write("values.yaml", text);
        bed.run("tar", &["czf", "bundle.tar.gz", "values.yaml"]);
        let hex = digest(&bed, "sha256", "bundle.tar.gz");
        let address = format!(
            "http::{}/bundle.tar.gz@values.yaml?checksum={hex}",
            server.url
        );
        assert_eq!(fetched(&bed, &address).unwrap(), text);
    }
}

#[test]
fn each_kind_of_tar_archive_is_unpacked_by_its_name_or_by_the_parameter() {
    let (bed, server) = site();
    let tar = fs::read(bed.path("bundle.tar")).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&tar).unwrap();
    bed.write("bundle.tar.bz2", bzip2.finish().unwrap());
    bed.run("xz", &["-k", "bundle.tar"]);
    bed.run("cp", &["bundle.tar.gz", "download"]);
    let inside = |name: &str, query: &str| {
        fetched(
            &bed,
            &format!("http::{}/{name}@values.yaml{query}", server.url),
        )
    };
    for name in [
        "bundle.tar",
        "bundle.tar.gz",
        "bundle.tar.bz2",
        "bundle.tar.xz",
    ] {
        assert_eq!(inside(name, "").unwrap(), "v: bundled", "{name}");
    }
    fails(inside("download", ""), "add ?archive=tar.gz");
    fails(inside("download", "?archive=zip"), "only tar archives");
    server.take();
    assert_eq!(
        inside("download", "?id=7&archive=tar.gz").unwrap(),
        "v: bundled"
    );
    assert_eq!(server.take_targets(), ["/download?id=7"]);
}

#[test]
fn a_login_from_netrc_goes_to_its_own_host_alone() {
    let (bed, server) = site();
    let root = bed.root.clone();
    server.answer_with(move |request| match request.header("authorization") {
        Some(BASIC) => file(&root, request),
        _ => response(401, &[], ""),
    });
    let address = format!("http::{}/bundle.tar.gz@values.yaml?cache=false", server.url);
    bed.write(
        "home/.netrc",
        "machine other.test login ann password open-sesame",
    );
    fails(fetched(&bed, &address), "refused access");
    assert_eq!(server.take()[0].header("authorization"), None);
    let host = server.url.trim_start_matches("http://");
    for entry in [format!("machine {host}"), "default".to_owned()] {
        let text = format!(
            "\u{feff}# machine\r\nmachine other.test login bob password x\r\n{entry}\r\n  login ann\r\n  password open-sesame"
        );
        bed.write("home/.netrc", text);
        assert_eq!(fetched(&bed, &address).unwrap(), "v: bundled");
    }
}
