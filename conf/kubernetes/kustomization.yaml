# Use this as a base, and set the image's name in your own kustomization.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemonset.yaml
  - nri.yaml
  - exporter.yaml
