{{- $public := .Values.tls.public }}
{{- $authority := ternary (include "secondread.secret" (list . "tls")) $public.caSecret (empty $public.existingSecret) }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "secondread.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "secondread.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  nodeSelector: {{ toJson .Values.defaults.nodeSelector }}
  tolerations: {{ toJson .Values.defaults.tolerations }}
  containers:
    - name: check
      {{- include "secondread.container" . | nindent 6 }}
      command: [secondread, check]
      env:
        - name: SECONDREAD_SERVER
          value: {{ $public.address | default (print (include "secondread.host" (list . "gateway")) ":7400") | quote }}
        {{- include "secondread.fromSecret" (list "SECONDREAD_TOKEN" (include "secondread.secret" (list . "tokens")) .Values.tokens.testKey) | nindent 8 }}
        {{- if $authority }}
        - {name: SECONDREAD_CA_FILE, value: /run/secondread/tls/ca.crt}
        {{- end }}
      resources:
        requests: {cpu: 250m, memory: 512Mi}
        limits: {cpu: 1, memory: 2Gi}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- if $authority }}
        - {name: tls, mountPath: /run/secondread/tls, readOnly: true}
        {{- end }}
  volumes:
    - name: scratch
      emptyDir: {}
    {{- if $authority }}
    {{- include "secondread.secretVolume" (list "tls" $authority "ca.crt") | nindent 4 }}
    {{- end }}
