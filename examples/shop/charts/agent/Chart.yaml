apiVersion: v2
name: agent
description: A pod on every node
version: 0.1.0
