//! `--write-manual`, with what the parser does not know of the controller.

use std::path::Path;

use clap::CommandFactory;
use davit_reference::Appendix;

use crate::flags::Flags;

const APPENDIX: Appendix = Appendix {
    variables: &[
        ("DAVIT_CLUSTER_NAME", "stands in for `--cluster-name`"),
        ("KUBECONFIG", "the kubeconfig files, without `--kubeconfig`"),
        (
            "AWS_REGION, AWS_PROFILE, AWS_ENDPOINT_URL",
            "read by the AWS SDK, as are its variables for credentials",
        ),
    ],
    exit_codes: &[
        ("0", "SIGTERM or SIGINT stopped it"),
        ("1", "it cannot start, or cannot go on"),
        ("2", "the command line is wrong"),
    ],
};

pub(crate) fn write(share: &Path) -> std::io::Result<()> {
    davit_reference::write(Flags::command(), APPENDIX, share)
}
