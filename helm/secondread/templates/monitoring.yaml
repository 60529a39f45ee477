{{- $job := include "secondread.job" . }}
{{- if .Values.monitoring.serviceMonitors }}
{{- range $name := concat (keys .Values.services | sortAlpha) (include "secondread.doors" . | splitList " " | compact) }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "secondread.metadata" (list $ $name) | nindent 2 }}
    {{- with $.Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "secondread.selector" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      honorLabels: true
      relabelings:
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          regex: {{ $name }}
        - {action: replace, targetLabel: service, replacement: {{ $name }}}
        - {action: replace, targetLabel: job, replacement: {{ $job | quote }}}
{{- end }}
{{- end }}
{{- if .Values.monitoring.rules }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | replace "job=\"secondread\"" (printf "job=%q" $job) | fromYaml).groups }}
{{- $rules := list }}
{{- $unknown := .Values.monitoring.disabledAlerts }}
{{- range $group.rules }}
{{- if has .alert $unknown }}{{ $unknown = without $unknown .alert }}{{ else }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- with $unknown }}{{ fail (printf "monitoring.disabledAlerts: there is no alert named %s." (first .)) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "secondread.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - {{- set $group "rules" $rules | toYaml | nindent 6 }}
{{- end }}
{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "secondread.metadata" (list . "dashboards") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{- (.Files.Glob "monitoring/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
