apiVersion: v1
kind: Pod
metadata:
  {{- include "secondread.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "secondread.adminPod" (list . "check" (list "secondread" "check") "") | nindent 2 }}
