{{- define "gantry.nodeContainer" -}}
name: node
image: {{ quote .Values.image }}
command: [gantry, node, -c, /etc/gantry/node.conf]
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: GANTRY_BROKER_IP1
    value: $(POD_NAME).{{ .Values.outside.domain | default (include "gantry.podDomain" .) }}
  - name: GANTRY_BROKER_IP2
    value: $(POD_NAME).{{ include "gantry.podDomain" . }}
ports:
  - {name: vip, containerPort: 10909}
  - {name: grpc, containerPort: 10910}
  - {name: remoting, containerPort: 10911}
  - {name: replication, containerPort: 10912}
  - {name: https, containerPort: 10913}
# The port opens after recovery, which may wait for a repair. It gets a week.
startupProbe:
  httpGet: {scheme: HTTPS, port: https, path: /health/live}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 302400
livenessProbe:
  httpGet: {scheme: HTTPS, port: https, path: /health/live}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
# Ready means in sync, so neither an update nor an eviction takes a second node too soon.
readinessProbe:
  httpGet: {scheme: HTTPS, port: https, path: /health/ready}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
{{- end }}

{{- range $group := .Values.groups }}
{{- $own := dict
  "brokerName" $group
  "enableControllerMode" true
  "minInSyncReplicas" 2
  "flushDiskType" "SYNC_FLUSH"
  "storePathRootDir" "/var/lib/gantry/store"
  "namesrvAddr" (include "gantry.nameservers" $)
  "httpListenPort" 10913
  "anonymousProbes" true }}
{{- $settings := include "gantry.settings" (dict "root" $ "own" $own "given" $.Values.node.settings) }}
{{ include "gantry.statefulSet" (dict
  "root" $
  "part" $group
  "values" $.Values.node
  "replicas" $.Values.node.replicas
  "stopSeconds" $.Values.node.stopSeconds
  "config" (dict "node.conf" (printf "%s\n" (trim $settings)))
  "secrets" (list "members")
  "container" (include "gantry.nodeContainer" $)) }}
{{- end }}
