apiVersion: v2
name: app
version: 1.0.0
dependencies:
  - {name: side, version: 1.0.0, condition: side.enabled}
