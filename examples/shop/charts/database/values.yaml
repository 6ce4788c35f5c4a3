image: example.invalid/shop/database:1
replicas: 1
resources: {cpu: 500m, memory: 1Gi}
storage: 10Gi
# How long a pod takes to become ready in the sandbox.
startupSeconds: 1
