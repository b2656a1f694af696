# The distributions that run their own metrics server, and put it back if it is changed. The chart, `make deploy` and
# the doctor all read this list. A mark is a label or annotation: KEY=VALUE, or the start of a key.
- name: k3s
  mark: objectset.rio.cattle.io/
  turnOff: Start every k3s server with --disable=metrics-server.
- name: RKE2
  mark: app.kubernetes.io/instance=rke2-metrics-server
  turnOff: Add rke2-metrics-server to disable in /etc/rancher/rke2/config.yaml.
- name: k0s
  mark: k0s.k0sproject.io/stack
  turnOff: Start every k0s controller with --disable-components=metrics-server.
- name: EKS
  mark: app.kubernetes.io/managed-by=EKS
  turnOff: Remove the EKS add-on metrics-server.
- name: AKS
  mark: kubernetes.azure.com/managedby=aks
  turnOff: It cannot be turned off, so keep it.
- name: the addon manager
  mark: addonmanager.kubernetes.io/mode=Reconcile
  turnOff: On minikube, run `minikube addons disable metrics-server`. On GKE it cannot be turned off, so keep it.
