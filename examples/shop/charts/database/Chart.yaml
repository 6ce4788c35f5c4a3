apiVersion: v2
name: database
description: A stateful store with a generated password
version: 0.1.0
