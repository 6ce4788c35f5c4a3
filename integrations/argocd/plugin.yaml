# Mount this as /home/argocd/cmp-server/config/plugin.yaml in a sidecar of argocd-repo-server that has davit.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: davit
spec:
  discover:
    find:
      command: [sh, -c, "for f in helmfile.yaml helmfile.yaml.gotmpl helmfile.d; do [ ! -e $f ] || echo $f; done"]
  generate:
    command: [sh, -ec]
    # An Application sets ENVIRONMENT and SELECTOR under spec.source.plugin.env.
    args:
      - |
        exec davit --environment "${ARGOCD_ENV_ENVIRONMENT:-default}" ${ARGOCD_ENV_SELECTOR:+--selector "$ARGOCD_ENV_SELECTOR"} \
          template --include-crds --skip-tests --kube-version "$KUBE_VERSION" \
          ${KUBE_API_VERSIONS:+--args "--api-versions=$KUBE_API_VERSIONS"}
