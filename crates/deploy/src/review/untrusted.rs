//! `--untrusted`: the files come from a stranger, and must not reach what the job can.
//!
//! Each place that would run a program or read a secret skips that and notes it. Behind those stand two
//! switches for the whole process, so that a place that was overlooked fails instead of leaking: no
//! program starts, and no file is read outside the repository, its copy and the download cache.

use std::path::Path;

use davit_gocompat::confine;

use super::checkout::Checkout;
use crate::settings::LOADING_VARIABLES;
use crate::{RenderMode, Settings};

/// The variables that a download needs, in capitals. None of them logs in anywhere.
const DOWNLOAD_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// Confines this process for good, and takes out of the settings whatever leads to a login.
pub(super) fn confine(settings: &mut Settings, checkout: &Checkout, cache: &Path) {
    let variables = &mut settings.load.env;
    variables.retain(|name, _| {
        LOADING_VARIABLES.contains(&name.as_str())
            || DOWNLOAD_VARIABLES.contains(&&*name.to_uppercase())
    });
    for (name, folder) in [
        ("HOME", &*checkout.temporary),
        ("HELMFILE_TEMPDIR", &checkout.temporary),
        ("DAVIT_CACHE_HOME", cache),
    ] {
        variables.insert(name.to_owned(), folder.to_string_lossy().into_owned());
    }
    (settings.untrusted, settings.renderer, settings.kubeconfig) = (true, RenderMode::Native, None);
    davit_exec::forbid_programs();
    confine::to(
        [
            &checkout.work_tree,
            &checkout.copy,
            &checkout.temporary,
            cache,
        ]
        .map(Path::to_owned),
    );
}

/// What the two switches have refused.
pub(super) fn refused(checkout: &Checkout) -> Vec<String> {
    let files = confine::refused().into_iter().map(|path| {
        format!(
            "the file {}",
            checkout.as_in_work_tree(&path.to_string_lossy())
        )
    });
    let programs = davit_exec::refused_programs()
        .into_iter()
        .map(|name| format!("the program {name}"));
    files.chain(programs).collect()
}
