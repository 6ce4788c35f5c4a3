apiVersion: v2
name: service
description: A stateless service
version: 0.1.0
