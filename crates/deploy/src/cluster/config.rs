//! Finds the cluster that helm would talk to.

use std::path::PathBuf;

use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::{Error, Settings};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The merged kubeconfig files. As in client-go, a missing file counts as empty.
pub(super) fn read(settings: &Settings) -> Result<Kubeconfig, Error> {
    let listed = settings.variable("KUBECONFIG");
    let paths: Vec<PathBuf> = match (&settings.kubeconfig, listed, settings.variable("HOME")) {
        (Some(path), ..) => vec![path.clone()],
        (None, Some(list), _) => std::env::split_paths(list).collect(),
        (None, None, Some(home)) => vec![PathBuf::from(home).join(".kube/config")],
        (None, None, None) => Vec::new(),
    };
    let present = |path: &PathBuf| settings.kubeconfig.is_some() || path.is_file();
    let absolute = paths.iter().map(|path| settings.load.base_dir.join(path));
    absolute
        .filter(present)
        .try_fold(Kubeconfig::default(), |merged, path| {
            let file = Kubeconfig::read_from(&path).and_then(|file| merged.merge(file));
            file.map_err(|cause| {
                // A parser's message can quote the file, which holds credentials.
                let cause = cause.to_string();
                let summary = cause.lines().next().unwrap_or_default();
                Error::new(format!(
                    "cannot read the kubeconfig {}: {summary}",
                    path.display()
                ))
            })
        })
}

fn context_name<'a>(
    settings: &'a Settings,
    file: &'a Kubeconfig,
    context: Option<&'a str>,
) -> Option<&'a str> {
    let current = file
        .current_context
        .as_deref()
        .filter(|name| !name.is_empty());
    context
        .or(settings.variable("HELM_KUBECONTEXT"))
        .or(current)
}

/// The namespace of a release that names none.
pub(super) fn namespace(settings: &Settings, file: &Kubeconfig, context: Option<&str>) -> String {
    let of_context = || {
        let name = context_name(settings, file, context)?;
        let named = file.contexts.iter().find(|named| named.name == name)?;
        named.context.as_ref()?.namespace.clone()
    };
    let of_pod = || {
        settings.variable("KUBERNETES_SERVICE_HOST")?;
        let named = settings.variable("POD_NAMESPACE").map(str::to_owned);
        named.or_else(|| {
            Some(
                fs_err::read_to_string(POD_NAMESPACE)
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        })
    };
    let chosen = settings.variable("HELM_NAMESPACE").map(str::to_owned);
    let found = chosen
        .or_else(of_context)
        .filter(|name| !name.is_empty())
        .or_else(of_pod);
    found.unwrap_or_else(|| "default".to_owned())
}

/// The connection, with helm's `HELM_KUBE*` variables on top, so that davit reads where helm writes.
pub(super) async fn connection(
    settings: &Settings,
    file: Kubeconfig,
    context: Option<&str>,
) -> Result<Config, Error> {
    let server = settings
        .variable("HELM_KUBEAPISERVER")
        .map(str::parse::<http::Uri>)
        .transpose();
    let server = server.map_err(|cause| Error::new(format!("HELM_KUBEAPISERVER: {cause}")))?;
    let mut config = match (
        context_name(settings, &file, context).map(str::to_owned),
        &server,
    ) {
        (Some(name), _) => {
            let options = KubeConfigOptions {
                context: Some(name.clone()),
                ..KubeConfigOptions::default()
            };
            let loaded = Config::from_custom_kubeconfig(file, &options).await;
            loaded.map_err(|cause| Error::new(format!("kube context `{name}`: {cause}")))?
        }
        (None, Some(server)) => Config::new(server.clone()),
        (None, None) => Config::incluster().map_err(|_| {
            Error::new("no cluster is configured: the kubeconfig has no current context").with_hint(
                "set KUBECONFIG or pass --kube-context; `davit sandbox` starts a simulated cluster",
            )
        })?,
    };
    if let Some(server) = server {
        config.cluster_url = server;
    }
    override_identity(settings, &mut config)?;
    Ok(config)
}

fn override_identity(settings: &Settings, config: &mut Config) -> Result<(), Error> {
    let owned = |name| settings.variable(name).map(str::to_owned);
    if let Some(token) = owned("HELM_KUBETOKEN") {
        config.auth_info.token = Some(token.into());
        config.auth_info.exec = None;
    }
    if let Some(user) = owned("HELM_KUBEASUSER") {
        config.auth_info.impersonate = Some(user);
    }
    if let Some(groups) = settings.variable("HELM_KUBEASGROUPS") {
        config.auth_info.impersonate_groups = Some(groups.split(',').map(str::to_owned).collect());
    }
    if let Some(name) = owned("HELM_KUBETLS_SERVER_NAME") {
        config.tls_server_name = Some(name);
    }
    if let Some(path) = settings.variable("HELM_KUBECAFILE") {
        let unreadable =
            |cause: &dyn std::fmt::Display| Error::new(format!("HELM_KUBECAFILE: {cause}"));
        let text = fs_err::read(path).map_err(|cause| unreadable(&cause))?;
        let blocks = pem::parse_many(text).map_err(|cause| unreadable(&cause))?;
        config.root_cert_file = None;
        config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
    }
    let insecure = settings.variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY");
    config.accept_invalid_certs |= insecure.and_then(davit_gocompat::parse_bool) == Some(true);
    Ok(())
}
