apiVersion: v2
name: davit-controller
description: An autoscaler for EC2 that takes Karpenter's manifests and counts subnet addresses
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
