{{- /* The pods of some of this release's components. Takes (list $ COMPONENT...). */}}
{{- define "secondread.pods" -}}
podSelector:
  matchLabels:
    app.kubernetes.io/name: secondread
    app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
  matchExpressions:
    - {key: app.kubernetes.io/component, operator: In, values: {{ toJson (rest .) }}}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $services := keys .Values.services | sortAlpha }}
{{- $bundled := eq .Values.store.mode "bundled" }}
{{- $doors := include "secondread.doors" . | splitList " " | compact }}
{{- range $name := $services }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "secondread.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- include "secondread.pods" (list $ $name) | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7490}]
      from: {{ toJson $policy.scrapers }}
    - ports: [{port: 7400}]
      from:
        - {{- include "secondread.pods" (prepend (ternary (concat (list "test" "encoder") $doors) (list "gateway") (eq $name "gateway")) $) | nindent 10 }}
    {{- if eq $name "gateway" }}
    - ports: [{port: 7400}]
      from: {{ toJson $policy.callers }}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if $bundled }}
    - ports: [{port: 8333}]
      to:
        - {{- include "secondread.pods" (list $ "store") | nindent 10 }}
    {{- else }}
    - ports: [{port: {{ include "secondread.port" $.Values.store.external.endpoint }}}]
      to: {{ toJson $policy.external }}
    {{- end }}
    {{- if eq $name "gateway" }}
    - ports: [{port: 7400}]
      to:
        - {{- include "secondread.pods" (prepend (without $services "gateway") $) | nindent 10 }}
    {{- else if and (eq $name "texton") (eq $.Values.ray.mode "cluster") }}
    - ports: [{port: 10001}]
      to:
        - {{- include "secondread.pods" (list $ "ray-head") | nindent 10 }}
    {{- else if and (eq $name "texton") (eq $.Values.ray.mode "external") }}
    - ports: [{port: {{ splitList ":" $.Values.ray.address | last }}}]
      to: {{ toJson $policy.external }}
    {{- end }}
{{- end }}
{{- range $name := $doors }}
{{- $desk := eq $name "desk" }}
{{- $buckets := and (not $desk) $.Values.connector.buckets }}
{{- $outside := ternary (list $.Values.desk.oidc.issuer) (list $.Values.connector.lis.address $.Values.connector.dicomweb.url) $desk }}
{{- $outside = append $outside $.Values.tls.public.address }}
{{- if $buckets }}{{ $outside = append $outside $.Values.store.external.endpoint }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "secondread.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- include "secondread.pods" (list $ $name) | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 7490}]
      from: {{ toJson $policy.scrapers }}
    - ports: [{port: {{ ternary 7443 2575 $desk }}}]
      from: {{ ternary $policy.people $policy.lis $desk | toJson }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 7400}]
      to:
        - {{- include "secondread.pods" (list $ "gateway") | nindent 10 }}
    {{- if and $buckets $bundled }}
    - ports: [{port: 8333}]
      to:
        - {{- include "secondread.pods" (list $ "store") | nindent 10 }}
    {{- end }}
    {{- range compact $outside }}
    - ports: [{port: {{ include "secondread.port" . }}}]
      to: {{ toJson $policy.external }}
    {{- end }}
{{- end }}
{{- if $bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "secondread.metadata" (list . "store") | nindent 2 }}
spec:
  {{- include "secondread.pods" (list . "store") | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8333}]
      from:
        - {{- include "secondread.pods" (prepend $services .) | nindent 10 }}
        {{- if .Values.connector.buckets }}
        - {{- include "secondread.pods" (list . "connector") | nindent 10 }}
        {{- end }}
{{- end }}
{{- if eq .Values.ray.mode "cluster" }}
{{- $nodes := include "secondread.pods" (list . "ray-head" "ray-workers") }}
{{- range $name := list "ray-head" "ray-workers" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "secondread.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- include "secondread.pods" (list $ $name) | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - {{- $nodes | nindent 10 }}
    {{- if eq $name "ray-head" }}
    - ports: [{port: 10001}]
      from:
        - {{- include "secondread.pods" (list $ "texton") | nindent 10 }}
    {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - {{- $nodes | nindent 10 }}
    {{- if eq $name "ray-head" }}
    # The Kubernetes API, for the autoscaler.
    - ports: [{port: 443}, {port: 6443}]
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
