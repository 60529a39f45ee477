{{- $doors := include "secondread.doors" . | splitList " " | compact }}
{{- range $name, $_ := .Values.services }}
{{- $this := list $ $name }}
{{- $service := include "secondread.service" $this | fromYaml }}
{{- $settings := mergeOverwrite (deepCopy $.Values.settings) $service.settings }}
{{- $_ := set $settings "host" "0.0.0.0" }}
{{- $_ := set $settings "store" (print "s3://" $.Values.store.bucket) }}
{{- $_ := set $settings "s3_region" $.Values.store.region }}
{{- $_ := set $settings "allowed_buckets" (join "," $.Values.store.allowedBuckets) }}
{{- $_ := set $settings "tls_dir" "/run/secondread/tls" }}
{{- /* Each entry is a folder under /run/secondread: its Secret, then the keys that it shows. */}}
{{- $secrets := dict "tls" (list (include "secondread.secret" (list $ "tls"))) }}
{{- $_ := set $settings "s3_endpoint" (include "secondread.storeEndpoint" $) }}
{{- with include "secondread.storeAuthority" $ }}
{{- $_ := set $settings "s3_ca_file" "/run/secondread/store/ca.crt" }}
{{- $_ := set $secrets "store" (list . "ca.crt") }}
{{- end }}
{{- if eq $name "gateway" }}
{{- $_ := set $settings "tokens_dir" "/run/secondread/tokens" }}
{{- if or (has "desk" $doors) $.Values.desk.url }}
{{- $_ := set $settings "web" (include "secondread.web" $) }}
{{- end }}
{{- range $worker := without (keys $.Values.services) "gateway" }}
{{- $_ := set $settings (print $worker "_address") (print "dns:///" (include "secondread.host" (list $ $worker)) ":7400") }}
{{- end }}
{{- with $.Values.tls.public.existingSecret }}
{{- $_ := set $settings "public_tls_dir" "/run/secondread/public" }}
{{- $_ := set $secrets "public" (list .) }}
{{- end }}
{{- end }}
{{- with $service.gpu }}
{{- if not (has $name (list "segmenter" "featurizer")) }}
{{- fail (print "The " $name " runs no network. Set gpu under services.segmenter or services.featurizer.") }}
{{- end }}
{{- $_ := mergeOverwrite $service.resources (dict "limits" (dict . 1)) }}
{{- end }}
{{- $onRay := and (eq $name "texton") (ne $.Values.ray.mode "inProcess") }}
{{- if $onRay }}
{{- $_ := set $settings "ray" ($.Values.ray.address | default (print "ray://" (include "secondread.host" (list $ "ray-head-svc")) ":10001")) }}
{{- $_ := set $secrets "ray" (list (include "secondread.secret" (list $ "ray")) "ca.crt" "tls.crt" "tls.key") }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  {{- if eq $service.autoscaling.mode "fixed" }}
  replicas: {{ $service.autoscaling.minReplicas }}
  {{- end }}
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
      annotations: {{ toJson $service.podAnnotations }}
    spec:
      {{- include "secondread.pod" $ | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add $settings.drain_s 20 }}
      nodeSelector: {{ toJson $service.nodeSelector }}
      tolerations: {{ toJson $service.tolerations }}
      affinity: {{ toJson $service.affinity }}
      {{- include "secondread.spread" $this | nindent 6 }}
      containers:
        - name: {{ $name }}
          {{- include "secondread.container" $ | nindent 10 }}
          command: [secondread, serve, {{ $name }}]
          env:
            {{- include "secondread.variables" (list "SECONDREAD_" $settings) | trim | nindent 12 }}
            {{- $keys := include "secondread.secret" (list $ "store") }}
            {{- include "secondread.fromSecret" (list "SECONDREAD_S3_ACCESS_KEY" $keys "access-key") | nindent 12 }}
            {{- include "secondread.fromSecret" (list "SECONDREAD_S3_SECRET_KEY" $keys "secret-key") | nindent 12 }}
            {{- if $onRay }}
            {{- include "secondread.rayVariables" $ | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 7490}
          {{- include "secondread.probes" $ | nindent 10 }}
          resources: {{ toJson $service.resources }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /run/secondread/{{ $volume }}, readOnly: true}
            {{- end }}
            {{- if eq $name "gateway" }}
            - {name: tokens, mountPath: /run/secondread/tokens, readOnly: true}
            {{- end }}
      volumes:
        {{- if eq $name "gateway" }}
        - name: tokens
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret: {name: {{ include "secondread.secret" (list $ "tokens") | quote }}}
              {{- if and $doors (not $.Values.tokens.existingSecret) }}
              - secret:
                  name: {{ include "secondread.name" $ }}-doors
                  items:
                    {{- range $doors }}
                    - {key: submit.{{ . }}, path: submit.{{ . }}}
                    {{- end }}
              {{- end }}
        {{- end }}
        - name: scratch
          emptyDir: {sizeLimit: {{ $service.scratchSize }}}
        {{- range $volume, $source := $secrets }}
        {{- include "secondread.secretVolume" (prepend $source $volume) | nindent 8 }}
        {{- end }}
{{- end }}
