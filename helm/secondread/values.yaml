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
  # Further DNS names by which callers reach the gateway, the desk or the connector.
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
  # Holds a key for each caller, named ROLE.NAME, with submit.desk and submit.connector if those
  # are enabled. Empty to generate them.
  existingSecret: ""
  # The key whose token `helm test` uses, and that adds `encoder`.
  testKey: admin.helm-test

# What a service has unless its own entry under `services` says otherwise.
defaults:
  # The limits also set the number of calls that a worker runs at a time.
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
  # /tmp, where large outputs are put together before they are stored. Workers also copy MIRAX,
  # Ventana and Philips slides there, up to 8 GiB each.
  scratchSize: 16Gi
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
    # A device to give each pod one of, such as nvidia.com/gpu. The image must be built for it.
    gpu: ""
  featurizer:
    # Likewise, for the encoder.
    gpu: ""
  texton: {}
  classifier:
    autoscaling: {maxReplicas: 4}

# The pathologists' pages. docs/desk.md explains its settings.
desk:
  # true, false, or "auto": on where the chart generates both the certificates and the tokens.
  enabled: auto
  # https://HOST, as people reach it. Empty for https://localhost:7443, through a port-forward.
  url: ""
  # Without an issuer there is one replica, and an operator fetches one-time links from it.
  replicas: 2
  oidc:
    issuer: ""
    clientId: ""
    # Holds client-secret.
    existingSecret: ""
    # Holds ca.crt, if a private authority signed the issuer's certificate.
    caSecret: ""
  # The issuer's groups that have each role.
  groups: {viewers: [], pathologists: [], directors: []}
  # Holds tls.crt and tls.key. Empty for a certificate from `tls.mode`.
  tlsSecret: ""
  # Holds session-secret, of 32 characters or more. It is generated unless the tokens are yours.
  existingSecret: ""
  # Other SECONDREAD_DESK_* variables, in lower case and without the prefix.
  settings: {}
  service: {type: ClusterIP, annotations: {}}
  # For the host in `url`.
  ingress:
    enabled: false
    className: ""
    # Empty where the controller passes TLS through.
    tlsSecret: ""
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
      nginx.ingress.kubernetes.io/ssl-passthrough: "true"
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: 1, memory: 1Gi}

# HL7 and scanners. docs/laboratory.md explains its settings.
connector:
  # As for the desk.
  enabled: auto
  # Each answers the LIS, and one at a time sends results and takes slides.
  replicas: 2
  lis:
    # HOST:PORT, where the LIS listens for results. Until it is set, they wait in the store.
    address: ""
    # Holds ca.crt, the authority of the LIS's certificates. Empty for the connector's own.
    caSecret: ""
    # If any, a caller's certificate must have one of these names.
    names: []
    # Callers from these networks need no certificate.
    networks: []
  # PersistentVolumeClaims that scanners write to. They are mounted read-only on every replica.
  folders: []
  # s3://BUCKET[/PREFIX], each in store.allowedBuckets.
  buckets: []
  # Holds access-key and secret-key, of a key that may only list and read those buckets.
  bucketSecret: ""
  dicomweb:
    # An https:// address.
    url: ""
    # Holds authorization: the value of that header, such as "Basic ..." or "Bearer ...".
    existingSecret: ""
    # Holds ca.crt, if a private authority signed the archive's certificate.
    caSecret: ""
  # Holds tls.crt and tls.key, for server and client use. Empty for a certificate from `tls.mode`.
  tlsSecret: ""
  # Other SECONDREAD_CONNECTOR_* variables, in lower case and without the prefix.
  settings: {}
  service: {type: ClusterIP, annotations: {}}
  # /tmp, which must hold the largest DICOM series.
  scratchSize: 20Gi
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: 1, memory: 2Gi}

# An encoder to add after each install and upgrade. The first one added is the default.
encoder:
  # A converted file in the image, as `--build-arg ENCODER=...` makes at /opt/encoder/encoder.
  file: ""
  # A PersistentVolumeClaim that holds the file in place of the image. `file` is then relative to it.
  claim: ""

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
  # Who may reach the desk, and who the connector.
  people: []
  lis: []
  # Who may read the metrics.
  scrapers:
    - namespaceSelector: {}
  # Where an external store, Ray cluster, OpenID provider, LIS or archive is. Only its port is
  # opened, and only for the pods that call it.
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
