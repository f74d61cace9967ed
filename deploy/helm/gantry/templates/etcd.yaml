{{- define "gantry.etcdContainer" -}}
{{- $members := list }}
{{- range splitList " " (include "gantry.etcdHosts" .) }}
{{- $members = append $members (printf "%s=https://%s:2380" (splitList "." . | first) .) }}
{{- end -}}
name: etcd
image: {{ quote .Values.etcd.image }}
command:
  - etcd
  - --name=$(POD_NAME)
  - --data-dir=/var/lib/gantry/etcd
  - --listen-client-urls=https://0.0.0.0:2379
  - --listen-peer-urls=https://0.0.0.0:2380
  - --listen-metrics-urls=http://0.0.0.0:2381
  - --advertise-client-urls=https://$(POD_NAME).{{ include "gantry.podDomain" . }}:2379
  - --initial-advertise-peer-urls=https://$(POD_NAME).{{ include "gantry.podDomain" . }}:2380
  - --initial-cluster={{ join "," $members }}
  # Short timers, so that losing etcd's leader together with a master adds little to a failover.
  - --heartbeat-interval=30
  - --election-timeout=300
  - --pre-vote=true
  - --auto-compaction-retention=1
  {{- range list "" "peer-" }}
  - --{{ . }}client-cert-auth
  - --{{ . }}trusted-ca-file=/etc/gantry/etcd-ca.pem
  - --{{ . }}cert-file=/etc/gantry/etcd.pem
  - --{{ . }}key-file=/etc/gantry/etcd.key
  {{- end }}
env:
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
ports:
  - {name: client, containerPort: 2379}
  - {name: peer, containerPort: 2380}
  - {name: metrics, containerPort: 2381}
readinessProbe:
  httpGet: {port: metrics, path: /health}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{ include "gantry.statefulSet" (dict
  "root" .
  "part" "etcd"
  "values" .Values.etcd
  "replicas" 3
  "stopSeconds" 30
  "config" dict
  "secrets" (list "etcd")
  "container" (include "gantry.etcdContainer" .)) }}
