{{- /*
Each Secret is a hook, rendered only where it is missing. So it is no part of any revision: an
upgrade keeps it, a rollback cannot bring back a revoked token, and an uninstall leaves it.
*/}}
{{- define "secondread.generated" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "secondread.metadata" (initial .) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
data:
  {{- range $key, $value := last . }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}

{{- $found := dict }}
{{- range list "authority" "tls" "tokens" "store" "ray" "doors" "doors-tls" "lis" }}
{{- $secret := lookup "v1" "Secret" $.Release.Namespace (print (include "secondread.name" $) "-" .) }}
{{- $_ := set $found . ($secret.data | default dict) }}
{{- end }}

{{- $doors := include "secondread.doors" . | splitList " " | compact }}
{{- if eq .Values.tls.mode "generated" }}
{{- $certificates := dict "tls" (include "secondread.certificateNames" .) }}
{{- if $doors }}{{ $_ := set $certificates "doors-tls" (include "secondread.doorNames" .) }}{{ end }}
{{- if and (has "connector" $doors) (not .Values.connector.lis.caSecret) }}
{{- $lis := splitList ":" .Values.connector.lis.address | first | default "localhost" }}
{{- $_ := set $certificates "lis" (prepend .Values.connector.lis.names $lis | uniq | join ",") }}
{{- end }}
{{- $authority := dict }}
{{- if $found.authority }}
{{- $authority = buildCustomCert (get $found.authority "ca.crt") (get $found.authority "ca.key") }}
{{- else }}
{{- $authority = genCA (include "secondread.name" .) 3650 }}
{{- include "secondread.generated" (list . "authority" (dict "ca.crt" $authority.Cert "ca.key" $authority.Key)) }}
{{- end }}
{{- range $secret, $names := $certificates }}
{{- if or (not $found.authority) (ne (get (get $found $secret) "names") (b64enc $names)) }}
{{- $issued := genSignedCert (splitList "," $names | first | trunc 64) (list "127.0.0.1") (splitList "," $names | compact) 730 $authority }}
{{- include "secondread.generated" (list $ $secret (dict "ca.crt" $authority.Cert "tls.crt" $issued.Cert "tls.key" $issued.Key "names" $names)) }}
{{- end }}
{{- end }}
{{- end }}

{{- if not (or .Values.tokens.existingSecret $found.tokens) }}
{{- $tokens := dict }}
{{- range list "admin.operator" "admin.helm-test" "submit.lis" "read.viewer" }}
{{- $_ := set $tokens . (randAlphaNum 48) }}
{{- end }}
{{- include "secondread.generated" (list . "tokens" $tokens) }}
{{- end }}

{{- if and $doors (not (or .Values.tokens.existingSecret $found.doors)) }}
{{- include "secondread.generated" (list . "doors" (dict "submit.desk" (randAlphaNum 48) "submit.connector" (randAlphaNum 48) "session-secret" (randAlphaNum 64))) }}
{{- end }}

{{- if not (or .Values.store.existingSecret $found.store) }}
{{- include "secondread.generated" (list . "store" (dict "access-key" (randAlphaNum 20) "secret-key" (randAlphaNum 40))) }}
{{- end }}

{{- if and (eq .Values.ray.mode "cluster") (not (or .Values.ray.existingSecret $found.ray)) }}
{{- $authority := genCA (print (include "secondread.name" .) "-ray") 3650 }}
{{- $client := genSignedCert "texton" nil nil 3650 $authority }}
{{- include "secondread.generated" (list . "ray" (dict "auth_token" (randAlphaNum 64) "ca.crt" $authority.Cert "ca.key" $authority.Key "tls.crt" $client.Cert "tls.key" $client.Key)) }}
{{- end }}
