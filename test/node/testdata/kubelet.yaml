apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsCertFile: $DIR/kubelet.crt
tlsPrivateKeyFile: $DIR/kubelet.key
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: $CA_FILE}
authorization: {mode: Webhook}
staticPodPath: $DIR/static
volumePluginDir: $DIR/volume-plugins
cgroupDriver: cgroupfs
failSwapOn: false
memorySwap: {swapBehavior: "$SWAP_BEHAVIOR"}
oomScoreAdj: 0
resolvConf: ""
makeIPTablesUtilChains: false
# Nothing could pull a collected image again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
