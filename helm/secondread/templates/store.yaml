{{- if eq .Values.store.mode "bundled" }}
{{- $this := list . "store" }}
{{- $keys := include "secondread.secret" $this }}
apiVersion: v1
kind: Service
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "secondread.selector" $this | nindent 4 }}
  ports:
    - {name: s3, port: 8333, targetPort: s3, appProtocol: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "secondread.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ include "secondread.name" . }}-store
  replicas: 1
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "secondread.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "secondread.selector" $this | nindent 8 }}
    spec:
      {{- include "secondread.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # It takes 30 to stop.
      containers:
        - name: store
          image: {{ .Values.store.bundled.image | quote }}
          {{- include "secondread.restricted" . | nindent 10 }}
          # Only S3 and its gRPC port leave the pod. Every gRPC port wants our certificate.
          command:
            - weed
            - -logtostderr
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -disableHttp
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0
            - -volume.preStopSeconds=0
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.iam=false
            - -s3.port.iceberg=0
            - -s3.cert.file=/run/secondread/tls/tls.crt
            - -s3.key.file=/run/secondread/tls/tls.key
          env:
            {{- include "secondread.fromSecret" (list "AWS_ACCESS_KEY_ID" $keys "access-key") | nindent 12 }}
            {{- range list "AWS_SECRET_ACCESS_KEY" "WEED_JWT_SIGNING_KEY" "WEED_JWT_SIGNING_READ_KEY" "WEED_JWT_FILER_SIGNING_KEY" "WEED_JWT_FILER_SIGNING_READ_KEY" }}
            {{- include "secondread.fromSecret" (list . $keys "secret-key") | nindent 12 }}
            {{- end }}
            - {name: WEED_GRPC_CA, value: /run/secondread/tls/ca.crt}
            {{- range list "MASTER" "VOLUME" "FILER" "S3" "CLIENT" }}
            - {name: WEED_GRPC_{{ . }}_CERT, value: /run/secondread/tls/tls.crt}
            - {name: WEED_GRPC_{{ . }}_KEY, value: /run/secondread/tls/tls.key}
            - {name: WEED_GRPC_{{ . }}_ALLOWED_COMMONNAMES, value: secondread.internal}
            {{- end }}
          ports:
            - {name: s3, containerPort: 8333}
          startupProbe:
            httpGet: {path: /healthz, port: s3, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: s3, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: s3, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 12
          resources: {{ toJson .Values.store.bundled.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /run/secondread/tls, readOnly: true}
      volumes:
        - name: scratch
          emptyDir: {}
        {{- include "secondread.secretVolume" (list "tls" (include "secondread.secret" (list . "tls"))) | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.store.bundled.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.store.bundled.size }}}
{{- end }}
