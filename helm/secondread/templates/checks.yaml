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
{{- $doors := include "secondread.doors" $ | splitList " " | compact }}
{{- range $name := $doors }}
{{- if and (eq $.Values.tls.mode "existing") (not (get $.Values $name).tlsSecret) }}
{{- fail (printf "With tls.mode=existing, the %s needs %s.tlsSecret." $name $name) }}
{{- end }}
{{- end }}
{{- if and (eq (toString .desk.enabled) "auto") (not (has "desk" $doors)) (or .desk.oidc.issuer .desk.ingress.enabled) }}
{{- fail "The desk is set up, but is off with your own certificates or tokens. Set desk.enabled=true." }}
{{- end }}
{{- if and (eq (toString .connector.enabled) "auto") (not (has "connector" $doors)) (or .connector.lis.address .connector.folders .connector.buckets .connector.dicomweb.url) }}
{{- fail "The connector is set up, but is off with your own certificates or tokens. Set connector.enabled=true." }}
{{- end }}
{{- if has "desk" $doors }}
{{- with .desk }}
{{- if and .oidc.issuer (not (and .url .oidc.clientId (or .groups.viewers .groups.pathologists .groups.directors))) }}
{{- fail "desk.oidc.issuer needs desk.url, desk.oidc.clientId and some desk.groups." }}
{{- end }}
{{- if and .ingress.enabled (not .oidc.issuer) }}
{{- fail "The desk's ingress needs desk.oidc.issuer." }}
{{- end }}
{{- if and $.Values.tokens.existingSecret (not .existingSecret) }}
{{- fail "With tokens.existingSecret, the desk needs desk.existingSecret, with session-secret." }}
{{- end }}
{{- end }}
{{- end }}
{{- if has "connector" $doors }}
{{- with .connector }}
{{- if and (or .tlsSecret (ne $.Values.tls.mode "generated")) (not (or .lis.caSecret .lis.names)) }}
{{- fail "Any certificate from your authority could send orders. Set connector.lis.names, or connector.lis.caSecret for an authority of the LIS's own." }}
{{- end }}
{{- if ne (empty .buckets) (empty .bucketSecret) }}
{{- fail "connector.buckets and connector.bucketSecret go together. Set both or neither." }}
{{- end }}
{{- range .buckets }}
{{- if not (has (urlParse .).host $.Values.store.allowedBuckets) }}
{{- fail (printf "connector.buckets: %s must be in store.allowedBuckets." (urlParse .).host) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if and .encoder.claim (not .encoder.file) }}
{{- fail "encoder.claim needs encoder.file." }}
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
