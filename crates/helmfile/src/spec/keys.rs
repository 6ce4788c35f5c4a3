//! Every key of a state file.

use super::Kind::{Any, Bool, Float, Int, List, Map, OneOf, OneOrMany, Record, Short, Str, Values};
use super::{Key, Kind, Presence, Shape, Support};

const fn key(name: &'static str, kind: Kind, doc: &'static str) -> Key {
    Key {
        name,
        kind,
        presence: Presence::NonEmpty,
        support: Support::Full,
        doc,
    }
}

impl Key {
    const fn always(mut self) -> Self {
        self.presence = Presence::Always;
        self
    }

    const fn explicit(mut self) -> Self {
        self.presence = Presence::Explicit;
        self
    }

    const fn harmless(mut self, reason: &'static str) -> Self {
        self.support = Support::Harmless(reason);
        self
    }

    const fn refused(mut self, way_round: &'static str) -> Self {
        self.support = Support::Refused(way_round);
        self
    }
}

const STRINGS: Kind = List(&Str);
const LAYERS: Kind = List(&Values);
const SETTINGS: Kind = List(&Record(&SET));
static ONE_HOOK: Kind = Record(&HOOK);
const NO_KUBEDOG: &str = "davit waits through helm and has no kubedog";

// Keys that more than one shape has.
const API_VERSIONS: Key = key("apiVersions", STRINGS, "Extra `.Capabilities.APIVersions`.");
const ATOMIC: Key = key("atomic", Bool, "Roll back when the upgrade fails.");
const CASCADE: Key = key("cascade", Str, "How an uninstall deletes dependents.").explicit();
const CLEANUP_ON_FAIL: Key = key("cleanupOnFail", Bool, "Delete what a failed upgrade made.");
const CONTINUE_ON_ERROR: Key = key("continueOnError", Bool, "Go on when this release fails.")
    .explicit()
    .harmless("a failure stops only the releases that depend on it");
const CREATE_NAMESPACE: Key = key(
    "createNamespace",
    Bool,
    "Create the namespace. On by default.",
)
.explicit();
const DELETE_TIMEOUT: Key = key("deleteTimeout", Int, "Seconds to wait for an uninstall.");
const DELETE_WAIT: Key = key("deleteWait", Bool, "Wait until an uninstall is complete.");
const DEVEL: Key = key("devel", Bool, "Accept pre-release chart versions.");
const DISABLE_DETECTED_VERSION: Key = key(
    "disableAutoDetectedKubeVersionForDiff",
    Bool,
    "Keep the cluster's version out of the diff.",
)
.explicit();
const DISABLE_OPENAPI: Key = key(
    "disableOpenAPIValidation",
    Bool,
    "Skip helm's OpenAPI check.",
)
.explicit();
const DISABLE_VALIDATION: Key = key(
    "disableValidation",
    Bool,
    "Diff without asking the cluster.",
)
.explicit();
const ENABLE_DNS: Key = key("enableDNS", Bool, "Let charts call `getHostByName`.");
const FORCE: Key = key("force", Bool, "Replace objects instead of patching them.");
const FORCE_CONFLICTS: Key = key("forceConflicts", Bool, "Win field conflicts (helm 4).");
const HISTORY_MAX: Key = key("historyMax", Int, "Revisions to keep. 10 by default.").explicit();
const HOOKS: Key = key("hooks", List(&ONE_HOOK), "Commands to run on events.");
const INSECURE: Key = key("insecureSkipTLSVerify", Bool, "Accept any TLS certificate.");
const KEYRING: Key = key("keyring", Str, "The keyring for `verify`.");
const KUBE_CONTEXT: Key = key("kubeContext", Str, "The kube context to deploy to.");
const KUBE_VERSION: Key = key(
    "kubeVersion",
    Str,
    "The `.Capabilities.KubeVersion` to assume.",
);
const MISSING_FILE: Key = key(
    "missingFileHandler",
    Str,
    "What a missing file is: `Error` (the default), `Warn`, `Info` or `Debug`.",
)
.explicit();
const MISSING_FILE_CONFIG: Key = key(
    "missingFileHandlerConfig",
    Record(&MISSING),
    "What counts as missing.",
)
.explicit();
const PLAIN_HTTP: Key = key("plainHttp", Bool, "Speak plain HTTP to the OCI registry.");
const POST_RENDERER: Key = key(
    "postRenderer",
    Str,
    "A program that rewrites the manifests.",
)
.explicit();
const POST_RENDERER_ARGS: Key = key(
    "postRendererArgs",
    STRINGS,
    "The post-renderer's arguments.",
);
const RECREATE_PODS: Key = key("recreatePods", Bool, "Restart pods on upgrade (helm 3).");
const REUSE_VALUES: Key = key(
    "reuseValues",
    Bool,
    "Start from the last revision's values.",
);
const ROLLBACK: Key = key("rollbackOnFailure", Bool, "helm 4's name for `atomic`.");
const SERVER_SIDE: Key = key(
    "serverSide",
    OneOf(&["true", "false", "auto"]),
    "Server-side apply (helm 4).",
)
.explicit();
const SKIP_DEPS: Key = key(
    "skipDeps",
    Bool,
    "Leave a local chart's dependencies as they are.",
);
const SKIP_REFRESH: Key = key("skipRefresh", Bool, "Trust cached repository indexes.");
const SKIP_SCHEMA: Key = key(
    "skipSchemaValidation",
    Bool,
    "Skip the chart's values schema.",
)
.explicit();
const STUCK_GRACE: Key = key(
    "helmStuckGrace",
    Int,
    "Seconds before kubedog interrupts helm.",
)
.harmless(NO_KUBEDOG);
const SUPPRESS_LINES: Key = key("suppressOutputLineRegex", STRINGS, "Diff lines to hide.");
const SYNC_LABELS: Key = key(
    "syncReleaseLabels",
    Bool,
    "Store the labels with the helm release.",
)
.explicit();
const TAKE_OWNERSHIP: Key = key(
    "takeOwnership",
    Bool,
    "Take over objects that already exist.",
)
.explicit();
const TIMEOUT: Key = key("timeout", Int, "Seconds to wait for an upgrade.");
const TRACK_MODE: Key = key(
    "trackMode",
    Str,
    "How to wait: `helm`, `helm-legacy` or `kubedog`.",
);
const VERIFY: Key = key("verify", Bool, "Check the chart's provenance.");
const WAIT: Key = key("wait", Bool, "Wait until the release is ready.");
const WAIT_FOR_JOBS: Key = key("waitForJobs", Bool, "Wait for Jobs too.");
const WAIT_RETRIES: Key =
    key("waitRetries", Int, "No longer used.").harmless("helm has no such setting");

#[rustfmt::skip]
pub(crate) static STATE: Shape = Shape { noun: "a state file", title: "State", keys: &[
    key("helmBinary", Str, "The helm to run."),
    key("kustomizeBinary", Str, "The kustomize to run."),
    key("values", LAYERS, "State values that every environment starts from."),
    key("environments", Map(&Record(&ENVIRONMENT)), "The environments that `-e` can choose."),
    key("bases", STRINGS, "State files to merge under this one."),
    key("helmDefaults", Record(&DEFAULTS), "Settings for every release of this file."),
    key("helmfiles", List(&Short(&SUB_HELMFILE)), "State files to deploy before this one."),
    KUBE_CONTEXT,
    key("namespace", Str, "The namespace of every release of this file."),
    key("chart", Str, "The chart of every release of this file."),
    key("repositories", List(&Record(&REPOSITORY)), "Chart repositories and registries."),
    key("commonLabels", Map(&Str), "Labels for every release. They beat its own."),
    key("releases", List(&Record(&RELEASE)), "The releases."),
    API_VERSIONS,
    KUBE_VERSION,
    HOOKS,
    key("templates", Map(&Record(&RELEASE)), "Partial releases to inherit from.").always(),
    key("defaultInherit", OneOrMany(&Str), "Templates that every release inherits."),
    MISSING_FILE,
    MISSING_FILE_CONFIG,
    key("lockFilePath", Str, "Where `deps` pins chart versions."),
    key("llm", Any, "Settings of `helmfile doctor`.").harmless("davit has no `doctor` command"),
    key("filepath", Str, "Written by `build`, and ignored when read."),
    key("renderedvalues", Any, "Written by `build`, and ignored when read."),
]};

#[rustfmt::skip]
pub(crate) static ENVIRONMENT: Shape = Shape { noun: "an environment", title: "Environment", keys: &[
    key("values", LAYERS, "Files, globs and maps of state values, from low to high."),
    key("secrets", STRINGS, "Encrypted files of state values."),
    KUBE_CONTEXT,
    MISSING_FILE,
    MISSING_FILE_CONFIG,
    key("mergeStrategy", OneOf(&["override", "fallback"]), "Whether later or earlier values win."),
]};

#[rustfmt::skip]
pub(crate) static SUB_HELMFILE: Shape = Shape { noun: "a sub-helmfile", title: "SubHelmfile", keys: &[
    key("path", Str, "A file, folder, glob or remote address."),
    key("selectors", STRINGS, "Selectors that replace those of the parent."),
    key("selectorsInherited", Bool, "Use the selectors of the parent."),
    key("inherits", List(&OneOf(INHERITABLE)), "Settings to take from the parent."),
    key("values", LAYERS, "State values that beat those of the sub-helmfile."),
]};

const INHERITABLE: &[&str] = &[
    "repositories",
    "helmDefaults",
    "commonLabels",
    "apiVersions",
    "kubeVersion",
    "templates",
    "environments",
];

#[rustfmt::skip]
pub(crate) static DEFAULTS: Shape = Shape { noun: "helmDefaults", title: "HelmDefaults", keys: &[
    KUBE_CONTEXT,
    key("args", STRINGS, "Extra arguments for helm."),
    key("diffArgs", STRINGS, "Extra arguments for the diff."),
    key("syncArgs", STRINGS, "Extra arguments for `helm upgrade`."),
    key("templateArgs", STRINGS, "Extra arguments for `helm template`."),
    VERIFY.always(),
    KEYRING,
    ENABLE_DNS.always(),
    SKIP_SCHEMA,
    DEVEL.always(),
    WAIT.always(),
    WAIT_RETRIES.always(),
    WAIT_FOR_JOBS.always(),
    TIMEOUT.always(),
    RECREATE_PODS.always(),
    FORCE.always(),
    ATOMIC.always(),
    ROLLBACK,
    CLEANUP_ON_FAIL,
    FORCE_CONFLICTS.always(),
    HISTORY_MAX,
    CREATE_NAMESPACE,
    key("skipCRDs", Bool, "Do not install the charts' CRDs."),
    SKIP_DEPS.always(),
    SKIP_REFRESH.always(),
    REUSE_VALUES.always(),
    POST_RENDERER,
    POST_RENDERER_ARGS,
    CASCADE,
    SUPPRESS_LINES,
    DISABLE_DETECTED_VERSION,
    DISABLE_VALIDATION,
    DISABLE_OPENAPI,
    INSECURE,
    PLAIN_HTTP,
    DELETE_WAIT,
    DELETE_TIMEOUT,
    SYNC_LABELS,
    TAKE_OWNERSHIP,
    SERVER_SIDE,
    TRACK_MODE,
    STUCK_GRACE,
    CONTINUE_ON_ERROR,
]};

#[rustfmt::skip]
pub(crate) static REPOSITORY: Shape = Shape { noun: "a repository", title: "Repository", keys: &[
    key("name", Str, "The prefix of its charts."),
    key("url", Str, "Its address."),
    key("caFile", Str, "The certificates to trust."),
    key("certFile", Str, "The client certificate."),
    key("keyFile", Str, "The client key."),
    key("username", Str, "The user. `<NAME>_USERNAME` by default."),
    key("password", Str, "The password. `<NAME>_PASSWORD` by default."),
    key("registryConfig", Str, "A file of registry logins."),
    key("managed", Str, "`acr` for a repository that the Azure command line manages."),
    key("oci", Bool, "Whether it is an OCI registry."),
    VERIFY,
    KEYRING,
    key("passCredentials", Bool, "Send the credentials to other hosts that its index names."),
    key("skipTLSVerify", Bool, "Accept any TLS certificate."),
    PLAIN_HTTP,
]};

#[rustfmt::skip]
pub(crate) static RELEASE: Shape = Shape { noun: "a release", title: "Release", keys: &[
    key("chart", Str, "`repo/name`, `oci://...`, a path or a remote address."),
    key("chartPath", Str, "Written by `build`.").harmless("the chart is found from `chart`"),
    key("directory", Str, "Another name for `chart`."),
    key("version", Str, "The chart's version, or a range."),
    VERIFY.explicit(),
    KEYRING,
    ENABLE_DNS.explicit(),
    DEVEL.explicit(),
    WAIT.explicit(),
    WAIT_RETRIES.explicit(),
    WAIT_FOR_JOBS.explicit(),
    TIMEOUT.explicit(),
    RECREATE_PODS.explicit(),
    FORCE.explicit(),
    key("installed", Bool, "`false` uninstalls the release.").explicit(),
    key("updateStrategy", OneOf(&["reinstallIfForbidden"]), "Reinstall when an update is forbidden."),
    ATOMIC.explicit(),
    ROLLBACK.explicit(),
    CLEANUP_ON_FAIL.explicit(),
    FORCE_CONFLICTS.explicit(),
    HISTORY_MAX,
    key("condition", Str, "A state value such as `db.enabled`. Unless true, the release is left alone."),
    CREATE_NAMESPACE,
    REUSE_VALUES.explicit(),
    DISABLE_OPENAPI,
    DISABLE_VALIDATION,
    key("disableValidationOnInstall", Bool, "`disableValidation` until it is installed.").explicit(),
    MISSING_FILE,
    MISSING_FILE_CONFIG,
    key("needs", STRINGS, "Releases to deploy first, as `[context/][namespace/]name`."),
    HOOKS,
    key("unitTests", STRINGS, "Suites for `helmfile unittest`.").harmless("davit has no `unittest` command"),
    key("name", Str, "The name of the helm release."),
    key("description", Str, "The description of the revision."),
    key("namespace", Str, "Its namespace."),
    key("labels", Map(&Str), "Labels for selectors."),
    key("values", LAYERS, "Files and maps of chart values, from low to high."),
    key("secrets", LAYERS, "Encrypted files of chart values."),
    key("set", SETTINGS, "Single values, as `--set`."),
    key("setString", SETTINGS, "Single strings, as `--set-string`."),
    key("valuesTemplate", LAYERS, "Templated values, under `values`."),
    key("setTemplate", SETTINGS, "Templated single values, under `set`."),
    API_VERSIONS,
    KUBE_VERSION,
    key("env", SETTINGS, "Single values read from the environment variables that `value` names."),
    key("valuesPathPrefix", Str, "A prefix for the paths in `values` and `secrets`."),
    KUBE_CONTEXT,
    INSECURE,
    PLAIN_HTTP,
    key("verifyTemplate", Str, "A template for `verify`.").explicit(),
    key("waitTemplate", Str, "A template for `wait`.").explicit(),
    key("installedTemplate", Str, "A template for `installed`.").explicit(),
    key("conditionTemplate", Str, "A template for whether the release is enabled.").explicit(),
    key("dependencies", List(&Record(&DEPENDENCY)), "Extra subcharts."),
    key("jsonPatches", LAYERS, "JSON patches for the manifests."),
    key("strategicMergePatches", LAYERS, "Strategic merge patches for the manifests."),
    key("transformers", LAYERS, "kustomize transformers for the manifests."),
    key("adopt", STRINGS, "For the helm-x plugin.").refused("use `takeOwnership: true`"),
    key("forceGoGetter", Bool, "Fail unless `chart` is a remote address."),
    key("forceNamespace", Str, "The namespace to force on every object."),
    SKIP_DEPS.explicit(),
    SKIP_REFRESH.explicit(),
    POST_RENDERER,
    SKIP_SCHEMA,
    POST_RENDERER_ARGS,
    CASCADE,
    SUPPRESS_LINES,
    DISABLE_DETECTED_VERSION,
    key("inherit", OneOrMany(&Record(&INHERIT)), "Templates to start from."),
    key("suppressDiff", Bool, "Hide the diff of this release.").explicit(),
    DELETE_WAIT.explicit(),
    DELETE_TIMEOUT.explicit(),
    SYNC_LABELS,
    TAKE_OWNERSHIP,
    SERVER_SIDE,
    TRACK_MODE,
    key("trackTimeout", Int, "Seconds to wait under `trackMode: kubedog`.").explicit(),
    key("trackLogs", Bool, "Stream logs with kubedog.").explicit().harmless(NO_KUBEDOG),
    key("trackFailedLogs", Bool, "Stream failed pods' logs with kubedog.").explicit().harmless(NO_KUBEDOG),
    STUCK_GRACE.explicit(),
    key("trackKinds", STRINGS, "Kinds that kubedog tracks.").harmless(NO_KUBEDOG),
    key("skipKinds", STRINGS, "Kinds that kubedog skips.").harmless(NO_KUBEDOG),
    key("trackResources", List(&Record(&TRACKED)), "Objects that kubedog tracks.").harmless(NO_KUBEDOG),
    key("kubedogQPS", Float, "kubedog's request rate.").explicit().harmless(NO_KUBEDOG),
    key("kubedogBurst", Int, "kubedog's burst size.").explicit().harmless(NO_KUBEDOG),
    key("trackFailOnError", Bool, "Fail when kubedog does.").explicit().harmless(NO_KUBEDOG),
    CONTINUE_ON_ERROR,
]};

#[rustfmt::skip]
static HOOK: Shape = Shape { noun: "a hook", title: "Hook", keys: &[
    key("name", Str, "Its name in logs.").always(),
    key("events", STRINGS, "`prepare`, `preapply`, `presync`, `preuninstall`, `postuninstall`, `postsync` or `cleanup`.").always(),
    key("command", Str, "The program. It is a template.").always(),
    key("kubectlApply", Map(&Str), "A `filename` or a `kustomize` folder to apply instead."),
    key("args", STRINGS, "Its arguments. Each is a template.").always(),
    key("showlogs", Bool, "Show its output.").always(),
]};

#[rustfmt::skip]
static SET: Shape = Shape { noun: "a `set` entry", title: "SetValue", keys: &[
    key("name", Str, "The dotted path of the value."),
    key("value", Str, "The value."),
    key("file", Str, "A file whose text is the value."),
    key("values", STRINGS, "A list as the value."),
]};

#[rustfmt::skip]
static DEPENDENCY: Shape = Shape { noun: "a dependency", title: "Dependency", keys: &[
    key("chart", Str, "`repo/name`, `oci://...` or a path.").always(),
    key("version", Str, "Its version, or a range.").always(),
    key("alias", Str, "Its name in the parent chart.").always(),
]};

#[rustfmt::skip]
pub(crate) static INHERIT: Shape = Shape { noun: "an `inherit` entry", title: "Inherit", keys: &[
    key("template", Str, "A key of `templates`."),
    key("except", List(&OneOf(EXCEPTABLE)), "Keys of the template to leave out."),
]};

const EXCEPTABLE: &[&str] = &[
    "labels",
    "values",
    "valuesTemplate",
    "set",
    "setString",
    "setTemplate",
    "secrets",
];

#[rustfmt::skip]
static MISSING: Shape = Shape { noun: "missingFileHandlerConfig", title: "MissingFileHandlerConfig", keys: &[
    key("ignoreMissingGitBranch", Bool, "Take a missing git branch for a missing file."),
]};

#[rustfmt::skip]
static TRACKED: Shape = Shape { noun: "a tracked object", title: "TrackedResource", keys: &[
    key("kind", Str, "Its kind."),
    key("name", Str, "Its name."),
    key("namespace", Str, "Its namespace."),
]};
