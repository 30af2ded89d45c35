# The namespace and the Secret are made apart from this (see docs/deploy.md), so that applying it from another
# checkout changes no secret, and deleting it deletes no message.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml
images:
  # Set newName and newTag to where you have pushed the image.
  - name: warren
    newName: warren
    newTag: latest
