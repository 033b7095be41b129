apiVersion: v2
name: inlet
description: One Inlet pipeline, from MySQL to Apache Paimon, in one or more shards
type: application
version: 0.1.0
appVersion: 0.1.0
# For ordinals that start at 1, and the label that tells a pod its own.
kubeVersion: ">=1.28.0-0"
