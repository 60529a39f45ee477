{{- /* The desk and the connector. They call only the gateway, and hold no key to the store. */}}
{{- range $name := include "secondread.doors" . | splitList " " | compact }}
{{- $this := list $ $name }}
{{- $door := get $.Values $name }}
{{- $desk := eq $name "desk" }}
{{- $port := ternary 7443 2575 $desk }}
{{- $portName := ternary "https" "mllp" $desk }}
{{- $replicas := $door.replicas }}
{{- $generated := print (include "secondread.name" $) "-doors" }}
{{- $settings := merge (dict "host" "0.0.0.0" "port" $port "metrics_port" 7490 "tls_dir" "/run/secondread/tls") $door.settings }}
{{- $shared := dict "server" (include "secondread.gatewayAddress" $) }}
{{- /* Each entry is a folder under /run/secondread: its Secret, then the keys that it shows. */}}
{{- $secrets := dict "tls" (list ($door.tlsSecret | default (print $generated "-tls"))) }}
{{- with include "secondread.gatewayAuthority" $ }}
{{- $_ := set $shared "ca_file" "/run/secondread/gateway/ca.crt" }}
{{- $_ := set $secrets "gateway" (list . "ca.crt") }}
{{- end }}
{{- /* Settings that name a file: its Secret, which may be empty, and its key. */}}
{{- $files := dict "token_file" (list ($.Values.tokens.existingSecret | default $generated) (print "submit." $name)) }}
{{- if $desk }}
{{- $_ := set $shared "web" (include "secondread.web" $) }}
{{- $_ := set $files "secret_file" (list ($door.existingSecret | default $generated) "session-secret") }}
{{- $_ := set $files "oidc_client_secret_file" (list $door.oidc.existingSecret "client-secret") }}
{{- $_ := set $files "oidc_ca_file" (list $door.oidc.caSecret "ca.crt") }}
{{- if $door.oidc.issuer }}
{{- $_ := merge $settings (dict "oidc_issuer" $door.oidc.issuer "oidc_client_id" $door.oidc.clientId) }}
{{- range $role, $groups := $door.groups }}{{ $_ := set $settings $role (join "," $groups) }}{{ end }}
{{- else }}
{{- /* In a file, since whoever reads the logs must not be able to sign in. */}}
{{- $_ := set $settings "link_file" "/tmp/link" }}
{{- $replicas = 1 }}
{{- end }}
{{- else }}
{{- $folders := list }}
{{- range $door.folders }}{{ $folders = append $folders (print "/scans/" .) }}{{ end }}
{{- $_ := merge $settings (dict "folders" (join "," $folders) "buckets" (join "," $door.buckets) "dicomweb_url" $door.dicomweb.url) }}
{{- $_ := merge $settings (dict "lis_address" $door.lis.address "lis_names" (join "," $door.lis.names) "lis_networks" (join "," $door.lis.networks)) }}
{{- $_ := set $files "lis_ca_file" (list $door.lis.caSecret "ca.crt") }}
{{- $_ := set $files "dicomweb_ca_file" (list $door.dicomweb.caSecret "ca.crt") }}
{{- $_ := set $files "dicomweb_authorization_file" (list $door.dicomweb.existingSecret "authorization") }}
{{- if $door.buckets }}
{{- $_ := merge $settings (dict "s3_endpoint" (include "secondread.storeEndpoint" $) "s3_region" $.Values.store.region) }}
{{- $_ := set $files "s3_ca_file" (list (include "secondread.storeAuthority" $) "ca.crt") }}
{{- end }}
{{- end }}
{{- range $setting, $source := $files }}
{{- if first $source }}
{{- $volume := trimSuffix "_file" $setting | replace "_" "-" }}
{{- $_ := set $secrets $volume $source }}
{{- $_ := set $settings $setting (print "/run/secondread/" $volume "/" (last $source)) }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "secondread.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "secondread.selector" $this | nindent 8 }}
        secondread/metrics: "true"
      annotations: {{ toJson $.Values.defaults.podAnnotations }}
    spec:
      {{- include "secondread.pod" $ | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      nodeSelector: {{ toJson $.Values.defaults.nodeSelector }}
      tolerations: {{ toJson $.Values.defaults.tolerations }}
      affinity: {{ toJson $.Values.defaults.affinity }}
      {{- include "secondread.spread" $this | nindent 6 }}
      containers:
        - name: {{ $name }}
          {{- include "secondread.container" $ | nindent 10 }}
          command: [secondread, {{ $name }}]
          env:
            {{- include "secondread.variables" (list "SECONDREAD_" $shared) | trim | nindent 12 }}
            {{- include "secondread.variables" (list (print "SECONDREAD_" (upper $name) "_") $settings) | trim | nindent 12 }}
            {{- with $door.bucketSecret }}
            {{- include "secondread.fromSecret" (list "SECONDREAD_CONNECTOR_S3_ACCESS_KEY" . "access-key") | nindent 12 }}
            {{- include "secondread.fromSecret" (list "SECONDREAD_CONNECTOR_S3_SECRET_KEY" . "secret-key") | nindent 12 }}
            {{- end }}
          ports:
            - {name: {{ $portName }}, containerPort: {{ $port }}}
            - {name: metrics, containerPort: 7490}
          {{- include "secondread.probes" $ | nindent 10 }}
          resources: {{ toJson $door.resources }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /run/secondread/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- range $number, $claim := $door.folders }}
            - {name: scans-{{ $number }}, mountPath: /scans/{{ $claim }}, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: {{ $door.scratchSize | default "64Mi" }}}
        {{- range $volume, $source := $secrets }}
        {{- include "secondread.secretVolume" (prepend $source $volume) | nindent 8 }}
        {{- end }}
        {{- range $number, $claim := $door.folders }}
        - name: scans-{{ $number }}
          persistentVolumeClaim: {claimName: {{ $claim | quote }}, readOnly: true}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
  annotations: {{ toJson $door.service.annotations }}
spec:
  type: {{ $door.service.type }}
  {{- if and (not $desk) (ne $door.service.type "ClusterIP") }}
  # Keeps the caller's own address, by which connector.lis.networks admits it.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "secondread.selector" $this | nindent 4 }}
  ports:
    - {name: {{ $portName }}, port: {{ $port }}, targetPort: {{ $portName }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "secondread.selector" $this | nindent 6 }}
{{- if and $desk $door.ingress.enabled }}
{{- include "secondread.ingress" (list $ $name $portName (urlParse $door.url).hostname $door.ingress) }}
{{- end }}
{{- end }}
