//! The environment variables and exit codes, for the man page and the command reference.

use davit_reference::Appendix;

pub(super) const APPENDIX: Appendix = Appendix {
    variables: VARIABLES,
    exit_codes: &[
        ("0", "success"),
        (
            "1",
            "bad input; or a release, a hook or a node of `--provision` failed",
        ),
        (
            "2",
            "with `--detailed-exitcode`: there are, or were, changes",
        ),
        ("3", "no release matches, or the command line is wrong"),
        ("4", "the plan does not fit, or passes `--max-hourly-cost`"),
        ("129, 130, 143", "SIGHUP, SIGINT or SIGTERM stopped it"),
        ("141", "the reader of standard output went away"),
        ("any", "`davit sandbox -- COMMAND` ends as COMMAND does"),
    ],
};

#[rustfmt::skip]
const VARIABLES: &[(&str, &str)] = &[
    ("DAVIT_RENDERER", "stands in for `--renderer`"),
    ("DAVIT_PROJECT", "stands in for `--project`"),
    ("DAVIT_CACHE_HOME", "the cache folder"),
    ("HELMFILE_CACHE_HOME, XDG_CACHE_HOME", "without that, the cache is `davit` in the first of these, or in `~/.cache`"),
    ("HELMFILE_TEMPDIR, TMPDIR", "where the private temporary folder is made"),
    ("HELMFILE_FILE_PATH, HELMFILE_ENVIRONMENT, HELMFILE_NAMESPACE, HELMFILE_KUBE_CONTEXT", "stand in for `-f`, `-e`, `-n` and `--kube-context`"),
    ("HELMFILE_HELM_BINARY, HELMFILE_KUSTOMIZE_BINARY", "stand in for `-b` and `-k`"),
    ("HELMFILE_DEBUG, HELMFILE_QUIET, HELMFILE_LOG_LEVEL, HELMFILE_INTERACTIVE", "stand in for `--debug`, `-q`, `--log-level` and `-i`"),
    ("NO_COLOR, HELMFILE_NO_COLOR", "no colour without `--color`. `TERM=dumb` turns off the live view too"),
    ("HELMFILE_RENDER_YAML", "`true`: state files are templates even without `.gotmpl`"),
    ("HELMFILE_GO_YAML_V3", "`false`: state is read as by yaml.v2, where `yes` is true"),
    ("HELMFILE_EXPERIMENTAL", "`explicit-selector-inheritance`: sub-helmfiles get the selectors only with `selectorsInherited`"),
    ("HELMFILE_DISABLE_INSECURE_TEMPLATE_FUNCTIONS", "`true`: the template functions that run commands or read files fail"),
    ("HELMFILE_DISABLE_INSECURE_FEATURES", "`true`: the same, and remote files and sources fail"),
    ("HELMFILE_DISABLE_HOOKS", "`true`: a hook that is due fails the command"),
    ("HELMFILE_REPO_RETRIES", "how often a failed download is tried"),
    ("HELMFILE_VALS_FAIL_ON_MISSING_KEY_IN_MAP", "`true`: a `ref+` that names a map, and not a value, fails"),
    ("HELM_SECRETS_BACKEND", "what decrypts `secrets:` files: `sops`, `vals` or `noop`"),
    ("HELM_SECRETS_SOPS_PATH, HELM_SECRETS_VALS_PATH", "the sops and the vals to run"),
    ("HELM_DIFF_OUTPUT, HELM_DIFF_OUTPUT_CONTEXT", "stand in for the diff's `--output` and `--context`"),
    ("HELM_DIFF_THREE_WAY_MERGE", "`true`: `apply` also upgrades releases that were changed in the cluster"),
    ("KUBECONFIG", "the kubeconfig files, without `--kubeconfig`"),
    ("HELM_KUBECONTEXT, HELM_NAMESPACE, HELM_DRIVER", "as for helm: the default context and namespace, and where releases are stored"),
    ("HELM_KUBEAPISERVER, HELM_KUBETOKEN, HELM_KUBEASUSER, HELM_KUBEASGROUPS, HELM_KUBECAFILE, HELM_KUBEINSECURE_SKIP_TLS_VERIFY, HELM_KUBETLS_SERVER_NAME", "as for helm: they override the kubeconfig"),
    ("HELM_CONFIG_HOME, HELM_CACHE_HOME, HELM_REPOSITORY_CONFIG, HELM_REPOSITORY_CACHE, HELM_REGISTRY_CONFIG, DOCKER_CONFIG", "where helm's repositories and the logins to registries are found"),
    ("HTTP_PROXY, HTTPS_PROXY, NO_PROXY", "the proxy for downloads"),
];
