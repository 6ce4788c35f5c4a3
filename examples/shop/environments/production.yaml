databaseReplicas: 2
services:
  catalog: {replicas: 6}
  checkout: {replicas: 4}
  mailer: {replicas: 2}
  storefront: {replicas: 12}
