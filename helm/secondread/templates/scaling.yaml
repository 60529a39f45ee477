{{- range $name, $_ := .Values.services }}
{{- $this := list $ $name }}
{{- $service := include "secondread.service" $this | fromYaml }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: {{ $service.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "secondread.selector" $this | nindent 6 }}
{{- with $service.autoscaling }}
{{- if eq .mode "cpu" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "secondread.name" $ }}-{{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
{{- else if eq .mode "queue" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "secondread.name" $ }}-{{ $name }}}
  minReplicaCount: {{ .minReplicas }}
  maxReplicaCount: {{ .maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ $.Values.keda.prometheusAddress | quote }}
        # Every gateway reports the whole queue, so replicas are not summed.
        query: 'sum(max by (lane) (secondread_queue_depth{job="{{ include "secondread.job" $ }}"}))'
        threshold: {{ .jobsPerReplica | quote }}
      {{- with $.Values.keda.authentication }}
        authModes: {{ $.Values.keda.authModes | quote }}
      authenticationRef: {name: {{ . | quote }}}
      {{- end }}
    # One large slide is a queue of one, and more replicas still finish it sooner.
    - type: cpu
      metricType: Utilization
      metadata: {value: {{ .cpuPercent | quote }}}
{{- end }}
{{- end }}
{{- end }}
