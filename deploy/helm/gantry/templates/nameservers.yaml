{{- define "gantry.nameserverContainer" -}}
name: nameserver
image: {{ quote .Values.image }}
command: [gantry, nameserver, -c, /etc/gantry/nameserver.conf]
ports:
  - {name: grpc, containerPort: 8081}
  - {name: https, containerPort: 8876}
  - {name: remoting, containerPort: 9876}
# Not /health, which fails without etcd, while routes are still served.
readinessProbe:
  tcpSocket: {port: remoting}
  periodSeconds: 2
{{- end }}

{{- $endpoints := list }}
{{- range splitList " " (include "gantry.etcdHosts" .) }}
{{- $endpoints = append $endpoints (printf "https://%s:2379" .) }}
{{- end }}
{{- $own := dict
  "kvConfigPath" "/var/lib/gantry/nameserver/kvConfig.json"
  "grpcServerPort" 8081
  "httpListenPort" 8876
  "httpBindAddress" "0.0.0.0"
  "insideNetworks" (join "," .Values.outside.insideNetworks)
  "etcdEndpoints" (join "," $endpoints)
  "tls.etcd.certPath" "/etc/gantry/etcd.pem"
  "tls.etcd.keyPath" "/etc/gantry/etcd.key"
  "tls.etcd.trustCertPath" "/etc/gantry/etcd-ca.pem" }}
{{- $settings := include "gantry.settings" (dict "root" . "own" $own "given" .Values.nameserver.settings) }}
{{ include "gantry.statefulSet" (dict
  "root" .
  "part" "nameserver"
  "values" .Values.nameserver
  "replicas" .Values.nameserver.replicas
  "stopSeconds" 30
  "config" (dict "nameserver.conf" (printf "%s\n" (trim $settings)))
  "secrets" (list "members" "etcd-client")
  "container" (include "gantry.nameserverContainer" .)) }}
