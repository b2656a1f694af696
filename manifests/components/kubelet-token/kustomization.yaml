# Changes nothing: the base has this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: []
