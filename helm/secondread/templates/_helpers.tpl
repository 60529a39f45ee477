{{/* Short enough for the suffixes that KubeRay and StatefulSets add. */}}
{{- define "secondread.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-secondread") (contains "secondread" .Release.Name) -}}
{{- if gt (len $name) 36 }}{{ $name = print (trunc 27 $name | trimSuffix "-") "-" (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name | replace "." "-" -}}
{{- end }}

{{/* These three take (list $ COMPONENT). */}}
{{- define "secondread.host" -}}
{{- $ := first . -}}
{{ include "secondread.name" $ }}-{{ last . }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end }}

{{- define "secondread.selector" -}}
app.kubernetes.io/name: secondread
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* It ends inside `labels`, so that more can follow. */}}
{{- define "secondread.metadata" -}}
{{- $ := first . -}}
name: {{ include "secondread.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "secondread.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* A service's values over the defaults, as YAML. Takes (list $ SERVICE). */}}
{{- define "secondread.service" -}}
{{- $values := (first .).Values -}}
{{- mergeOverwrite (deepCopy $values.defaults) (deepCopy (get $values.services (last .))) | toYaml -}}
{{- end }}

{{/* The `job` label of this release's metrics. */}}
{{- define "secondread.job" -}}
{{ .Release.Namespace }}/{{ include "secondread.name" . }}
{{- end }}

{{/* The name of the Secret in use. Takes (list $ KEY), for store, tls, tokens or ray. */}}
{{- define "secondread.secret" -}}
{{- $ := first . -}}
{{- (get $.Values (last .)).existingSecret | default (print (include "secondread.name" $) "-" (last .)) -}}
{{- end }}

{{/* The internal certificate's DNS names, separated by commas. */}}
{{- define "secondread.certificateNames" -}}
{{- $gateway := print (include "secondread.name" .) "-gateway" -}}
{{- $names := list "secondread.internal" "localhost" $gateway (print $gateway "." .Release.Namespace) (print $gateway "." .Release.Namespace ".svc") -}}
{{- $names = concat $names (list (include "secondread.host" (list . "gateway")) (include "secondread.host" (list . "store")) .Values.ingress.host) .Values.tls.extraNames -}}
{{- $names | compact | uniq | join "," -}}
{{- end }}

{{/* The desk and the connector, where they are enabled, separated by spaces. */}}
{{- define "secondread.doors" -}}
{{- $generated := and (eq .Values.tls.mode "generated") (not .Values.tokens.existingSecret) -}}
{{- range $name := list "desk" "connector" -}}
{{- $enabled := toString (get $.Values $name).enabled -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $generated) }} {{ $name }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "secondread.web" -}}
{{ .Values.desk.url | default "https://localhost:7443" }}
{{- end }}

{{/* The DNS names of the doors' certificate. It lacks the name that workers admit. */}}
{{- define "secondread.doorNames" -}}
{{- $names := list (urlParse (include "secondread.web" .)).hostname "localhost" -}}
{{- range $door := list "desk" "connector" -}}
{{- $service := print (include "secondread.name" $) "-" $door "." $.Release.Namespace -}}
{{- $names = concat $names (list $service (print $service ".svc") (include "secondread.host" (list $ $door))) -}}
{{- end -}}
{{- concat $names .Values.tls.extraNames | uniq | join "," -}}
{{- end }}

{{/* How a pod of this release calls the gateway: its address, and the Secret with its authority. */}}
{{- define "secondread.gatewayAddress" -}}
{{ .Values.tls.public.address | default (print (include "secondread.host" (list . "gateway")) ":7400") }}
{{- end }}

{{- define "secondread.gatewayAuthority" -}}
{{ ternary (include "secondread.secret" (list . "tls")) .Values.tls.public.caSecret (empty .Values.tls.public.existingSecret) }}
{{- end }}

{{/* The port of an https:// address, or of HOST:PORT. */}}
{{- define "secondread.port" -}}
{{ trimPrefix "https://" . | splitList "/" | first | regexFind ":[0-9]+$" | trimPrefix ":" | default 443 }}
{{- end }}

{{- define "secondread.storeEndpoint" -}}
{{ .Values.store.external.endpoint | default (print "https://" (include "secondread.host" (list . "store")) ":8333") }}
{{- end }}

{{/* The Secret whose ca.crt signed the store's certificate, if it is a private authority. */}}
{{- define "secondread.storeAuthority" -}}
{{ ternary (include "secondread.secret" (list . "tls")) .Values.store.external.caSecret (eq .Values.store.mode "bundled") }}
{{- end }}

{{/* Variables from a dictionary. Takes (list PREFIX SETTINGS). */}}
{{- define "secondread.variables" -}}
{{- range $key, $value := last . }}
- {name: {{ first $ }}{{ upper $key }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
{{- end }}
{{- end }}

{{- define "secondread.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  failureThreshold: 90
readinessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
lifecycle:
  # Keep serving until the cluster has stopped sending new connections here.
  preStop:
    exec: {command: [sleep, "5"]}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "secondread.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "secondread.selector" . | nindent 8 }}
{{- end }}

{{/* A pod that runs one command as an admin. Takes (list $ NAME COMMAND CLAIM); CLAIM may be empty. */}}
{{- define "secondread.adminPod" -}}
{{- $ := first . }}
{{- $authority := include "secondread.gatewayAuthority" $ }}
{{- $claim := last . }}
{{- include "secondread.pod" $ }}
automountServiceAccountToken: false
restartPolicy: Never
nodeSelector: {{ toJson $.Values.defaults.nodeSelector }}
tolerations: {{ toJson $.Values.defaults.tolerations }}
containers:
  - name: {{ index . 1 }}
    {{- include "secondread.container" $ | nindent 4 }}
    command: {{ toJson (index . 2) }}
    env:
      - {name: SECONDREAD_SERVER, value: {{ include "secondread.gatewayAddress" $ | quote }}}
      {{- include "secondread.fromSecret" (list "SECONDREAD_TOKEN" (include "secondread.secret" (list $ "tokens")) $.Values.tokens.testKey) | nindent 6 }}
      {{- if $authority }}
      - {name: SECONDREAD_CA_FILE, value: /run/secondread/tls/ca.crt}
      {{- end }}
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: 1, memory: 2Gi}
    volumeMounts:
      - {name: scratch, mountPath: /tmp}
      {{- if $authority }}
      - {name: tls, mountPath: /run/secondread/tls, readOnly: true}
      {{- end }}
      {{- if $claim }}
      - {name: claim, mountPath: /mnt/claim, readOnly: true}
      {{- end }}
volumes:
  - name: scratch
    emptyDir: {}
  {{- if $authority }}
  {{- include "secondread.secretVolume" (list "tls" $authority "ca.crt") | nindent 2 }}
  {{- end }}
  {{- if $claim }}
  - name: claim
    persistentVolumeClaim: {claimName: {{ $claim | quote }}, readOnly: true}
  {{- end }}
{{- end }}

{{- define "secondread.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
  {{- range $key, $value := .Values.podSecurityContext }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "secondread.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "secondread.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "secondread.restricted" . }}
{{- end }}

{{/* A variable from a Secret. Takes (list VARIABLE SECRET KEY). */}}
{{- define "secondread.fromSecret" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}
{{- end }}

{{/* A volume of a Secret. Takes (list VOLUME SECRET KEY...); with no keys it has them all. */}}
{{- define "secondread.secretVolume" -}}
- name: {{ index . 0 }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288 # 0440
    {{- with rest (rest .) }}
    items:
      {{- range . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
    {{- end }}
{{- end }}

{{/* What Ray's nodes and its client share. */}}
{{- define "secondread.rayVariables" -}}
{{ include "secondread.fromSecret" (list "RAY_AUTH_TOKEN" (include "secondread.secret" (list . "ray")) "auth_token") }}
- {name: RAY_AUTH_MODE, value: token}
- {name: RAY_USE_TLS, value: "1"}
- {name: RAY_TLS_CA_CERT, value: /run/secondread/ray/ca.crt}
- {name: RAY_TLS_SERVER_CERT, value: /run/secondread/ray/tls.crt}
- {name: RAY_TLS_SERVER_KEY, value: /run/secondread/ray/tls.key}
{{- end }}
