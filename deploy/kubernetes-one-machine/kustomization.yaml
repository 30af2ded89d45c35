# The manifests for a cluster of fewer than three machines, such as kind or minikube. Pods may share a machine, and
# the loss of one with two pods stops every queue.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
patches:
  - target: {kind: StatefulSet, name: warren}
    patch: |
      - {op: remove, path: /spec/template/spec/topologySpreadConstraints/0/minDomains}
