{{- if eq .Values.tls.mode "certManager" }}
{{- $certificates := dict "tls" (include "secondread.certificateNames" .) }}
{{- if include "secondread.doors" . }}
{{- $_ := set $certificates "doors-tls" (include "secondread.doorNames" .) }}
{{- end }}
{{- range $secret, $names := $certificates }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "secondread.metadata" (list $ $secret) | nindent 2 }}
spec:
  secretName: {{ include "secondread.name" $ }}-{{ $secret }}
  issuerRef: {{ toJson $.Values.tls.issuer }}
  commonName: {{ splitList "," $names | first | quote }}
  dnsNames: {{ splitList "," $names | toJson }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
{{- end }}
