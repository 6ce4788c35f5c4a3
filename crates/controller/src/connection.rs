//! The way to the API server, and what a kubeconfig tells of the EKS cluster behind it.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::Failure;

pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) server: String,
    pub(crate) eks: Eks,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Eks {
    pub(crate) name: Option<String>,
    pub(crate) region: Option<String>,
}

impl Connection {
    /// A kubeconfig that was asked for, by a flag or by `KUBECONFIG`, must work.
    pub(crate) async fn open(
        file: Option<&Path>,
        context: Option<String>,
    ) -> Result<Self, Failure> {
        let unusable = |cause| format!("cannot use the kubeconfig: {}", describe(&cause));
        let named = match file {
            Some(file) => Some(Kubeconfig::read_from(file).map_err(unusable)?),
            None => Kubeconfig::from_env().map_err(unusable)?,
        };
        let kubeconfig = match named.map_or_else(Kubeconfig::read, Ok) {
            Ok(kubeconfig) => kubeconfig,
            Err(cause) => {
                let in_pod = Config::incluster().ok().filter(|_| context.is_none());
                return Self::new(in_pod.ok_or_else(|| unusable(cause))?, Eks::default());
            }
        };
        let eks = Eks::of(&kubeconfig, context.as_deref()).unwrap_or_default();
        let options = KubeConfigOptions {
            context,
            ..KubeConfigOptions::default()
        };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        Self::new(config.map_err(unusable)?, eks)
    }

    fn new(mut config: Config, eks: Eks) -> Result<Self, Failure> {
        // As `davit_nodes::run` asks.
        config.default_retry = false;
        Ok(Self {
            server: config.cluster_url.to_string(),
            client: davit_connect::client(config)
                .map_err(|cause| format!("cannot connect to the cluster: {cause}"))?,
            eks,
        })
    }
}

/// A parse error quotes the file, which holds credentials.
fn describe(error: &kube::config::KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}

impl Eks {
    /// Reads the names that `aws eks update-kubeconfig` and eksctl give a cluster, or else the
    /// arguments of the program that fetches its tokens.
    fn of(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<Self> {
        let context = context.or(kubeconfig.current_context.as_deref())?;
        let context = kubeconfig
            .contexts
            .iter()
            .find(|named| named.name == context)?
            .context
            .as_ref()?;
        let known = |name: &str, region: &str| {
            Some(Self {
                name: Some(name.into()),
                region: Some(region.into()),
            })
        };
        if let ["arn", _, "eks", region, _, resource] =
            context.cluster.split(':').collect::<Vec<_>>()[..]
        {
            return known(resource.strip_prefix("cluster/")?, region);
        }
        if let Some((name, region)) = context
            .cluster
            .strip_suffix(".eksctl.io")
            .and_then(|rest| rest.split_once('.'))
        {
            return known(name, region);
        }
        let user = kubeconfig
            .auth_infos
            .iter()
            .find(|named| Some(&named.name) == context.user.as_ref())?;
        let args = user.auth_info.as_ref()?.exec.as_ref()?.args.as_ref()?;
        let words: Vec<_> = args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
        let value = |flags: &[&str]| {
            words
                .windows(2)
                .find(|pair| flags.contains(&pair[0]))
                .map(|pair| pair[1].to_owned())
        };
        Some(Self {
            name: value(&["--cluster-name", "--cluster-id", "-i"]),
            region: value(&["--region"]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn eks(cluster: &str, args: &str) -> Option<Eks> {
        let text = format!(
            "current-context: here
contexts: [{{name: here, context: {{cluster: '{cluster}', user: me}}}}]
users: [{{name: me, user: {{exec: {{command: aws, args: [{args}]}}}}}}]"
        );
        Eks::of(&Kubeconfig::from_yaml(&text).unwrap(), None)
    }

    #[test]
    fn the_cluster_is_found_in_the_kubeconfigs_of_the_usual_tools() {
        let expected = Some(Eks {
            name: Some("shop".into()),
            region: Some("eu-west-1".into()),
        });
        for (cluster, args) in [
            ("arn:aws:eks:eu-west-1:111122223333:cluster/shop", ""),
            ("shop.eu-west-1.eksctl.io", ""),
            (
                "own",
                "--region, eu-west-1, eks, get-token, --cluster-name=shop",
            ),
        ] {
            assert_eq!(eks(cluster, args), expected, "{cluster}");
        }
        assert_eq!(eks("kind", ""), Some(Eks::default()));
    }
}
