{{/* Takes root, name and files. */}}
{{- define "gantry.secret" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .root.Release.Name }}-{{ .name }}
  labels: {{- include "gantry.labels" .root | nindent 4 }}
  # The volumes outlive the release, and so do these, also once createSecrets is off.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $name, $text := .files }}
  {{ $name }}: {{ b64enc $text }}
  {{- end }}
{{- end }}

{{- define "gantry.accounts" -}}
accounts:
  # The servers call each other as this one.
  - accessKey: cluster
    secretKey: {{ quote .cluster }}
    admin: true
  - accessKey: operator
    secretKey: {{ quote .operator }}
    admin: true
  - accessKey: application
    secretKey: {{ quote .application }}
    defaultTopicPerm: PUB|SUB
    defaultGroupPerm: SUB
  # For metrics and health checks. It can read no message.
  - accessKey: monitor
    secretKey: {{ quote .monitor }}
{{ end }}

{{- define "gantry.adminVariables" -}}
export NAMESRV_ADDR='{{ include "gantry.nameservers" .root }}'
export GANTRY_ACCESS_KEY=operator
export GANTRY_SECRET_KEY={{ .secret }}
export GANTRY_TLS_CA=/etc/gantry/ca.pem
export GANTRY_TLS_CERT=/etc/gantry/member.pem
export GANTRY_TLS_KEY=/etc/gantry/member.key
{{ end }}

{{- if .Values.createSecrets }}
{{- $days := 3650 }}
{{- $keys := dict }}
{{- range $name, $value := (lookup "v1" "Secret" .Release.Namespace (printf "%s-keys" .Release.Name)).data }}
{{- $_ := set $keys $name (b64dec $value) }}
{{- end }}
{{- if not $keys }}
{{- if lookup "v1" "Secret" .Release.Namespace (printf "%s-members" .Release.Name) }}
{{- fail (printf "the Secret %s-keys is gone, and new keys would lock out every client; restore it, or set createSecrets=false" .Release.Name) }}
{{- end }}
{{- range list "cluster" "operator" "application" "monitor" }}
{{- $_ := set $keys . (randAlphaNum 32) }}
{{- end }}
{{- /* etcd admits whatever its authority has signed, so it has one of its own. */}}
{{- range list "ca" "etcd-ca" }}
{{- $authority := genCA (printf "GantryMQ %s" .) $days }}
{{- $_ := set $keys (printf "%s.pem" .) $authority.Cert }}
{{- $_ := set $keys (printf "%s.key" .) $authority.Key }}
{{- end }}
{{- end }}

{{- $ca := buildCustomCert (get $keys "ca.pem" | b64enc) (get $keys "ca.key" | b64enc) }}
{{- $etcdCa := buildCustomCert (get $keys "etcd-ca.pem" | b64enc) (get $keys "etcd-ca.key" | b64enc) }}
{{- $short := printf "%s.%s" .Release.Name .Release.Namespace }}
{{- $service := printf "%s.svc.%s" $short .Values.clusterDomain }}
{{- $names := list (printf "*.%s" (include "gantry.podDomain" .)) $service (printf "%s.svc" $short) $short .Release.Name }}
{{- with .Values.outside.domain }}{{ $names = append $names (printf "*.%s" .) }}{{ end }}
{{- $member := genSignedCert "member" (list "127.0.0.1") $names $days $ca }}
{{- $etcd := genSignedCert "etcd" (list "127.0.0.1") (include "gantry.etcdHosts" . | splitList " " | compact) $days $etcdCa }}
{{- $etcdClient := genSignedCert "nameserver" nil nil $days $etcdCa }}

{{- /* No pod mounts this one. */}}
{{ include "gantry.secret" (dict "root" . "name" "keys" "files" $keys) }}
{{ include "gantry.secret" (dict "root" . "name" "members" "files" (dict
  "plain_acl.yml" (include "gantry.accounts" $keys)
  "admin.env" (include "gantry.adminVariables" (dict "root" . "secret" $keys.operator))
  "ca.pem" $ca.Cert
  "member.pem" $member.Cert
  "member.key" $member.Key)) }}
{{- range $name, $identity := dict "etcd" $etcd "etcd-client" $etcdClient }}
{{ include "gantry.secret" (dict "root" $ "name" $name "files" (dict
  "etcd-ca.pem" $etcdCa.Cert
  "etcd.pem" $identity.Cert
  "etcd.key" $identity.Key)) }}
{{- end }}
{{- range list "application" "monitor" }}
{{ include "gantry.secret" (dict "root" $ "name" . "files" (dict
  "ca.pem" $ca.Cert
  "NAMESRV_ADDR" (printf "%s:9876" $service)
  "GANTRY_ACCESS_KEY" .
  "GANTRY_SECRET_KEY" (get $keys .))) }}
{{- end }}
{{- end }}
