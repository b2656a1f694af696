apiVersion: v1
kind: Service
metadata:
  name: metrics-server
  namespace: kube-system
spec:
  type: ClusterIP
  selector:
    k8s-app: metrics-server
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP, appProtocol: https}
