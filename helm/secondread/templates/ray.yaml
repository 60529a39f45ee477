{{- define "secondread.rayNodeVariables" -}}
{{ include "secondread.rayVariables" . }}
- {name: HOME, value: /run/secondread/ray}
- {name: RAY_USAGE_STATS_ENABLED, value: "0"}
- {name: RAY_USAGE_STATS_REPORT_URL, value: "off"}
- {name: RAY_enable_metrics_collection, value: "0"}
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
{{- end }}

{{- define "secondread.rayMounts" -}}
- {name: scratch, mountPath: /tmp}
- {name: ray, mountPath: /run/secondread/ray}
{{- end }}

{{- /* A node's pod. Takes (list $ "head") or (list $ "workers"). */}}
{{- define "secondread.rayPod" -}}
{{- $ := first . }}
{{- $group := get $.Values.ray (last .) -}}
metadata:
  labels:
    {{- include "secondread.selector" (list $ (print "ray-" (last .))) | nindent 4 }}
spec:
  {{- include "secondread.pod" $ | nindent 2 }}
  # The autoscaler replaces a node that ends, and takes each pod for one node.
  restartPolicy: Never
  # The autoscaler, beside the head, calls the Kubernetes API.
  automountServiceAccountToken: {{ eq (last .) "head" }}
  nodeSelector: {{ $group.nodeSelector | toJson }}
  tolerations: {{ $group.tolerations | toJson }}
  initContainers:
    # Ray's nodes call each other by address, so each needs a certificate for its own. The
    # authority is Ray's alone, and its key is never in a container that runs tasks.
    - name: certificate
      {{- include "secondread.container" $ | nindent 6 }}
      command:
        - sh
        - -ec
        - |
          cd
          cp /run/secondread/authority/ca.crt .
          openssl req -x509 -CA ca.crt -CAkey /run/secondread/authority/ca.key -days 3650 \
            -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout tls.key -out tls.crt \
            -subj /CN=ray -addext basicConstraints=CA:FALSE \
            -addext "subjectAltName=IP:$POD_IP,IP:127.0.0.1,DNS:localhost,DNS:{{ include "secondread.host" (list $ "ray-head-svc") }}"
          # With this file in its home, Ray does not ask which cloud it is in.
          echo '{}' > ray_bootstrap_config.yaml
      env:
        {{- include "secondread.rayNodeVariables" $ | nindent 8 }}
      resources: {{ toJson $group.resources }}
      volumeMounts:
        {{- include "secondread.rayMounts" $ | nindent 8 }}
        - {name: authority, mountPath: /run/secondread/authority, readOnly: true}
  containers:
    - name: ray
      {{- include "secondread.container" $ | nindent 6 }}
      env:
        {{- include "secondread.rayNodeVariables" $ | nindent 8 }}
      ports:
        - {name: raylet, containerPort: 6380}
        {{- if eq (last .) "head" }}
        - {name: gcs-server, containerPort: 6379}
        - {name: client, containerPort: 10001}
        {{- end }}
      # KubeRay's own probes need the dashboard, which is off.
      readinessProbe:
        tcpSocket: {port: {{ ternary "client" "raylet" (eq (last .) "head") }}}
      livenessProbe:
        tcpSocket: {port: raylet}
        initialDelaySeconds: 60
        failureThreshold: 12
      resources: {{ toJson $group.resources }}
      volumeMounts:
        {{- include "secondread.rayMounts" $ | nindent 8 }}
  volumes:
    - name: scratch
      emptyDir: {}
    - name: ray
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
    {{- include "secondread.secretVolume" (list "authority" (include "secondread.secret" (list $ "ray")) "ca.crt" "ca.key") | nindent 4 }}
{{- end }}

{{- if eq .Values.ray.mode "cluster" }}
{{- $start := dict "node-ip-address" "$POD_IP" "node-manager-port" "6380" "num-gpus" "0" "object-store-memory" "536870912" }}
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  {{- include "secondread.metadata" (list . "ray") | nindent 2 }}
spec:
  # Nodes must run the same image as the texton service.
  upgradeStrategy: {type: Recreate}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: {{ .Values.ray.workers.idleSeconds }}
    {{- include "secondread.restricted" . | nindent 4 }}
    env:
      {{- include "secondread.rayNodeVariables" . | nindent 6 }}
    volumeMounts:
      {{- include "secondread.rayMounts" . | nindent 6 }}
  headGroupSpec:
    rayStartParams: {{ merge (dict "num-cpus" "0" "include-dashboard" "false" "ray-client-server-port" "10001") $start | toJson }}
    template:
      {{- include "secondread.rayPod" (list . "head") | nindent 6 }}
  workerGroupSpecs:
    - groupName: workers
      minReplicas: {{ .Values.ray.workers.minReplicas }}
      maxReplicas: {{ .Values.ray.workers.maxReplicas }}
      rayStartParams: {{ toJson $start }}
      template:
        {{- include "secondread.rayPod" (list . "workers") | nindent 8 }}
{{- end }}
