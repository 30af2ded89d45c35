# Add this to compose.yaml while the cluster secret is being changed. docs/security.md has the steps.
x-accepting: &accepting
  environment:
    WARREN_ACCEPTED_CLUSTER_SECRET_FILE: /run/secrets/accepted-cluster-secret
  secrets: [accepted-cluster-secret]

services:
  warren-0: *accepting
  warren-1: *accepting
  warren-2: *accepting

secrets:
  accepted-cluster-secret:
    file: secrets/accepted-cluster-secret
