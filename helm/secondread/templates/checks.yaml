{{- /* Mistakes between values, which values.schema.json cannot put into plain words. */}}
{{- with .Values }}
{{- if and (eq .store.mode "external") (not (and .store.external.endpoint .store.existingSecret)) }}
{{- fail "An external store needs store.external.endpoint, and store.existingSecret with access-key and secret-key." }}
{{- end }}
{{- if and (eq .store.mode "bundled") .store.external.endpoint }}
{{- fail "store.external.endpoint is set, but the data would go to the trial store. Set store.mode=external." }}
{{- end }}
{{- if has .store.bucket .store.allowedBuckets }}
{{- fail "store.allowedBuckets must not hold store.bucket: callers could then read other cases." }}
{{- end }}
{{- if ne (eq .tls.mode "existing") (not (empty .tls.existingSecret)) }}
{{- fail "tls.mode=existing and tls.existingSecret go together. Set both or neither." }}
{{- end }}
{{- if ne (eq .tls.mode "certManager") (not (empty .tls.issuer.name)) }}
{{- fail "tls.mode=certManager and tls.issuer.name go together. Set both or neither." }}
{{- end }}
{{- if ne (empty .tls.public.existingSecret) (empty .tls.public.address) }}
{{- fail "tls.public.existingSecret and tls.public.address go together. Set both or neither." }}
{{- end }}
{{- if and (not .tokens.existingSecret) (ne .tokens.testKey "admin.helm-test") }}
{{- fail "tokens.testKey names a key of tokens.existingSecret, which is not set." }}
{{- end }}
{{- if ne (eq .ray.mode "external") (not (empty .ray.address)) }}
{{- fail "ray.mode=external and ray.address go together. Set both or neither." }}
{{- end }}
{{- if and (eq .ray.mode "external") (not .ray.existingSecret) }}
{{- fail "An external Ray needs ray.existingSecret, with auth_token, ca.crt, tls.crt and tls.key." }}
{{- end }}
{{- if gt (int .ray.workers.minReplicas) (int .ray.workers.maxReplicas) }}
{{- fail "ray.workers.minReplicas is more than its maxReplicas." }}
{{- end }}
{{- if and .ingress.enabled (not .ingress.host) }}
{{- fail "An ingress needs ingress.host." }}
{{- end }}
{{- range $name, $_ := .services }}
{{- $scaling := (include "secondread.service" (list $ $name) | fromYaml).autoscaling }}
{{- if and (ne $scaling.mode "fixed") (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) }}
{{- fail (printf "services.%s.autoscaling: minReplicas is more than maxReplicas." $name) }}
{{- end }}
{{- if and (ne $scaling.mode "fixed") (not $scaling.minReplicas) }}
{{- fail (printf "services.%s.autoscaling: minReplicas can be 0 only with mode=fixed." $name) }}
{{- end }}
{{- if and (eq $scaling.mode "queue") (not $.Values.keda.prometheusAddress) }}
{{- fail (printf "services.%s scales by the queue, which needs keda.prometheusAddress." $name) }}
{{- end }}
{{- end }}
{{- end }}
