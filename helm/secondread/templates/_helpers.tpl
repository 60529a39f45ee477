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
