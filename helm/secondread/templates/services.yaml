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
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "secondread.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ .Values.ingress.host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ .Values.ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "secondread.name" . }}-gateway
                port: {name: grpc}
{{- end }}
