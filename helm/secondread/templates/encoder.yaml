{{- with .Values.encoder.file }}
{{- $claim := $.Values.encoder.claim }}
{{- $command := list "secondread" "encoders" "add" (ternary . (print "/mnt/claim/" .) (empty $claim)) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "secondread.metadata" (list $ "encoder") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # The first tries may come before a gateway is ready. Adding an encoder twice changes nothing.
  backoffLimit: 8
  template:
    metadata:
      labels:
        {{- include "secondread.selector" (list $ "encoder") | nindent 8 }}
    spec:
      {{- include "secondread.adminPod" (list $ "add" $command $claim) | nindent 6 }}
{{- end }}
