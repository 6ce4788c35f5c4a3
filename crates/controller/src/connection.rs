//! The way to the API server, and what a kubeconfig tells of the EKS cluster behind it.

use std::path::Path;

use davit_kube::{Client, Config, Environment, Kubeconfigs};

use crate::Failure;

pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) eks: Eks,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Eks {
    pub(crate) name: Option<String>,
    pub(crate) region: Option<String>,
}

impl Connection {
    /// A kubeconfig that was asked for, by a flag or by `KUBECONFIG`, must work. A controller that a
    /// rollout has started `follows_helm`: it obeys helm's variables, as that rollout does.
    pub(crate) fn open(
        file: Option<&Path>,
        context: Option<&str>,
        follows_helm: bool,
    ) -> Result<Self, Failure> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| follows_helm || !name.starts_with("HELM_"));
        let mut environment = Environment {
            kubeconfig: file.map(Path::to_owned),
            variables: variables.collect(),
            ..Environment::default()
        };
        if !follows_helm && !environment.named_files().is_empty() {
            environment.variables.remove("KUBERNETES_SERVICE_HOST");
        }
        let files = Kubeconfigs::read(environment)?;
        Ok(Self {
            client: Client::new(Config::new(&files, context)?, "davit-controller"),
            eks: Eks::of(&files, context).unwrap_or_default(),
        })
    }
}

impl Eks {
    /// Reads the names that `aws eks update-kubeconfig` and eksctl give a cluster, or else the
    /// arguments of the program that fetches its tokens.
    fn of(files: &Kubeconfigs, context: Option<&str>) -> Option<Self> {
        let context = files.context(files.context_name(context)?)?;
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
        let (_, user) = files.user(context.user.as_deref()?)?;
        let args = user.exec.as_ref()?.args.as_ref()?;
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
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Eks::of(
            &Kubeconfigs::read(Environment::of_file(file.path())).unwrap(),
            None,
        )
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
