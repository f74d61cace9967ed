apiVersion: v2
name: gantry
description: GantryMQ with three nameservers, etcd, and replica groups that elect their masters
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
