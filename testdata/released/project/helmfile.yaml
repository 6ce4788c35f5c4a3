releases:
  - name: plain
    namespace: released
    chart: ./charts/app
    values:
      - values.yaml
      - replicas: 1
    set:
      - {name: message, value: from a flag}

  # Only the digest can tell that this release has not changed: each render makes another password.
  - name: generated
    namespace: released
    chart: ./charts/app
    values:
      - generate: true

  - name: patched
    namespace: released
    chart: ./charts/app
    jsonPatches:
      - target: {version: v1, kind: ConfigMap, name: patched}
        patch: [{op: add, path: /data/added, value: by a patch}]
