{{- if eq .Values.tls.mode "certManager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "secondread.metadata" (list . "tls") | nindent 2 }}
spec:
  secretName: {{ include "secondread.secret" (list . "tls") }}
  issuerRef: {{ toJson .Values.tls.issuer }}
  commonName: secondread.internal
  dnsNames: {{ include "secondread.certificateNames" . | splitList "," | toJson }}
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
