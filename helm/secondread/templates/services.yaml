{{- /* Takes (list $ COMPONENT PORT HOST VALUES). */}}
{{- define "secondread.ingress" }}
{{- $ingress := last . }}
{{- $host := index . 3 }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "secondread.metadata" (slice . 0 2) | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host | quote }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "secondread.name" (first .) }}-{{ index . 1 }}
                port: {name: {{ index . 2 }}}
{{- end }}

{{- range $name, $_ := .Values.services }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "secondread.metadata" (list $ $name) | nindent 2 }}
  {{- if eq $name "gateway" }}
  annotations: {{ toJson $.Values.service.annotations }}
  {{- end }}
spec:
  {{- if eq $name "gateway" }}
  type: {{ $.Values.service.type }}
  {{- else }}
  # Headless: the gateway gets every replica's address, and spreads its calls over them.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "secondread.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc, appProtocol: https}
{{- end }}
---
# Apart from the others, so that a LoadBalancer for the gateway does not publish its metrics.
apiVersion: v1
kind: Service
metadata:
  {{- include "secondread.metadata" (list . "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: secondread
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
    secondread/metrics: "true"
  ports:
    - {name: metrics, port: 7490, targetPort: metrics}
{{- if .Values.ingress.enabled }}
{{- include "secondread.ingress" (list . "gateway" "grpc" .Values.ingress.host .Values.ingress) }}
{{- end }}
