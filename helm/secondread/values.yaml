# docs/deployment.md explains these. As they stand, they give a trial that needs no operator.

image:
  # Build the repository's Dockerfile, and push it to your own registry.
  repository: secondread
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

clusterDomain: cluster.local

# SECONDREAD_* variables for every service, in lower case and without the prefix. For example
# `max_queued: 500` or `keep_uploads_days: 90`.
settings:
  drain_s: 60

store:
  # "bundled" is one SeaweedFS node, for trials. "external" is your own S3.
  mode: bundled
  bucket: secondread
  # Empty for the one that the endpoint names, or that the store states.
  region: ""
  # The laboratory's buckets, at the same endpoint, whose slides callers may name.
  allowedBuckets: []
  # Holds access-key and secret-key. It is generated for the bundled store.
  existingSecret: ""
  external:
    # An https:// address.
    endpoint: ""
    # Holds ca.crt, if a private authority signed the store's certificate.
    caSecret: ""
  bundled:
    image: chrislusf/seaweedfs:4.18
    size: 50Gi
    # Empty for the cluster's default.
    storageClass: ""
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: 2, memory: 2Gi}

tls:
  # "generated", "certManager" or "existing".
  mode: generated
  # For "existing": holds tls.crt, tls.key and ca.crt.
  existingSecret: ""
  # For "certManager": an issuer that fills in ca.crt, such as a CA or Vault issuer.
  issuer: {name: "", kind: ClusterIssuer, group: cert-manager.io}
  # Further DNS names by which callers reach the gateway.
  extraNames: []
  # A certificate of its own for the gateway's callers.
  public:
    # Holds tls.crt and tls.key.
    existingSecret: ""
    # HOST:PORT, by a name in that certificate. `helm test` calls it.
    address: ""
    # Holds ca.crt for `helm test`, if the authority is a private one.
    caSecret: ""

tokens:
  # Holds a key for each caller, named ROLE.NAME. Empty to generate them.
  existingSecret: ""
  # The key whose token `helm test` uses.
  testKey: admin.helm-test

# What a service has unless its own entry under `services` says otherwise.
defaults:
  # The CPU limit, rounded up, is also the number of calls that a worker runs at a time.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: 2, memory: 4Gi}
  autoscaling:
    # "cpu", "queue" (which needs KEDA) or "fixed" (which runs minReplicas).
    mode: cpu
    minReplicas: 1
    maxReplicas: 8
    # Of the CPU request.
    cpuPercent: 150
    # For "queue": unfinished jobs for each replica.
    jobsPerReplica: 2
  maxUnavailable: 1
  # /tmp, where large outputs are put together before they are stored.
  scratchSize: 10Gi
  settings: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

services:
  gateway:
    autoscaling: {minReplicas: 2, maxReplicas: 4, jobsPerReplica: 8}
  segmenter:
    autoscaling: {maxReplicas: 16}
  featurizer: {}
  texton: {}
  classifier:
    autoscaling: {maxReplicas: 4}

# For every pod. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

keda:
  # The Prometheus that scrapes the gateways.
  prometheusAddress: ""
  # The name of a TriggerAuthentication, if it needs credentials.
  authentication: ""
  # What kind they are: bearer, basic or tls.
  authModes: bearer

ray:
  # "inProcess" needs no Ray. "cluster" makes a RayCluster, for the KubeRay operator to run.
  # "external" joins the cluster at `address`.
  mode: inProcess
  # ray://HOST:PORT
  address: ""
  # Holds auth_token, ca.crt, tls.crt and tls.key, and for "cluster" also ca.key. It is generated
  # for "cluster" if empty.
  existingSecret: ""
  head:
    resources:
      requests: {cpu: 500m, memory: 2Gi}
      limits: {cpu: 2, memory: 4Gi}
    nodeSelector: {}
    tolerations: []
  workers:
    minReplicas: 0
    maxReplicas: 8
    idleSeconds: 300
    resources:
      requests: {cpu: 4, memory: 6Gi}
      limits: {cpu: 4, memory: 6Gi}
    nodeSelector: {}
    tolerations: []

# The gateway's Service.
service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # Empty where the controller passes TLS through to the gateway, which keeps it verified.
  tlsSecret: ""
  annotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPCS
    nginx.ingress.kubernetes.io/ssl-passthrough: "true"
    # Where nginx ends TLS, it would stop an upload at 1 MB, and a quiet call after a minute.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"

# Each list holds NetworkPolicy peers. An empty list means anyone.
networkPolicy:
  enabled: true
  # Who may call the gateway, with a token.
  callers: []
  # Who may read the metrics.
  scrapers:
    - namespaceSelector: {}
  # Where an external store or Ray cluster is. Only its port is opened.
  external: []

monitoring:
  # These two need the Prometheus operator.
  serviceMonitors: false
  rules: false
  # ConfigMaps for Grafana's sidecar.
  dashboards: true
  # By which your Prometheus selects ServiceMonitors and rules.
  labels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
