databaseReplicas: 1
services:
  catalog: {replicas: 1, resources: {cpu: 500m, memory: 1Gi}}
  checkout: {replicas: 1, resources: {cpu: "1", memory: 1Gi}}
  mailer: {replicas: 1, resources: {cpu: 100m, memory: 256Mi}}
  storefront: {replicas: 2, resources: {cpu: 250m, memory: 512Mi}}
