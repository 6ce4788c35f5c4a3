//! A cache that cannot be written, or that is cleaned while it is in use.

use std::fs;

use davit_sources::{Refresh, Scope};

use crate::bed::{Bed, declared, fails, request};
use crate::server::ChartRepository;

#[test]
fn a_warm_cache_need_not_be_writable() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    let index = format!("{}/index.yaml", site.server.url);
    let newest = || {
        bed.chart(&repositories, "r/app", "")
            .map(|archive| archive.version)
    };
    let remote_file = || bed.sources().remote(&index, Refresh::Ranges);
    newest().and(remote_file()).unwrap();
    // Every write passes through this folder. Permissions would not stop root.
    let incoming = "home/davit/downloads-v1/incoming";
    fs::remove_dir(bed.path(incoming)).unwrap();
    bed.write(incoming, "");
    assert_eq!(newest().unwrap(), "1.0.0");
    remote_file().unwrap();
    site.publish(&["app-1.1.0"]);
    fails(newest(), "set DAVIT_CACHE_HOME");
}

#[test]
fn cleaning_up_leaves_a_running_command_its_files_and_later_ones_ask_again() {
    let site = ChartRepository::new(&["app-1.0.0"]);
    let (bed, repositories) = (Bed::new(), declared(&site.server.url));
    let running = bed.sources();
    let scope = Scope::new(&bed.root, &repositories);
    let archive = running.chart(&scope, request("r/app", "1.0.0")).unwrap();
    assert!(!bed.sources().cache().clear().unwrap());
    assert!(archive.path.is_file());
    site.server.take();
    bed.chart(&repositories, "r/app", "1.0.0").unwrap();
    assert_eq!(site.server.take_targets(), ["/index.yaml"]);
    drop(running);
    assert!(bed.sources().cache().clear().unwrap());
    assert_eq!(bed.cached(), [""; 0]);
}
