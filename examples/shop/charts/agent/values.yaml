image: example.invalid/shop/agent:1
resources: {cpu: 50m, memory: 64Mi}
