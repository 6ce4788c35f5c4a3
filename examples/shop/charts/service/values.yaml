image: example.invalid/shop/service:1
replicas: 1
resources: {cpu: 100m, memory: 128Mi}
# The release of the database chart to use. Its schema is migrated before each rollout.
database: ""
# How long a pod takes to become ready in the sandbox.
startupSeconds: 1
