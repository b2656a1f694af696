# The serving certificate comes from a long-lived CA instead of signing
# itself, so that a renewal leaves the APIServices' caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: metrics-server-self-signed
  namespace: kube-system
  labels:
    k8s-app: metrics-server
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: metrics-server-authority
  namespace: kube-system
  labels:
    k8s-app: metrics-server
spec:
  isCA: true
  commonName: metrics-server-authority
  duration: 87600h
  secretName: metrics-server-authority
  issuerRef: {kind: Issuer, name: metrics-server-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: metrics-server-authority
  namespace: kube-system
  labels:
    k8s-app: metrics-server
spec:
  ca: {secretName: metrics-server-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: metrics-server-serving
  namespace: kube-system
  labels:
    k8s-app: metrics-server
spec:
  dnsNames:
    - metrics-server.kube-system.svc
    - metrics-server.kube-system.svc.cluster.local
  usages: [server auth, digital signature, key encipherment]
  secretName: metrics-server-serving
  issuerRef: {kind: Issuer, name: metrics-server-authority}
