message: hello
replicas: 0
generate: false
settings: {}
side: {enabled: false}
