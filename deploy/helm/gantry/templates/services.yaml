{{- define "gantry.nameserverPorts" -}}
- {name: grpc, port: 8081}
- {name: remoting, port: 9876}
{{- end }}

{{/* Takes root, name, selector and ports. */}}
{{- define "gantry.outsideService" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  labels: {{- include "gantry.labels" .root | nindent 4 }}
  annotations: {{ toJson .root.Values.outside.annotations }}
spec:
  type: LoadBalancer
  # Keeps the client's address, by which it is told outside names.
  externalTrafficPolicy: Local
  loadBalancerSourceRanges: {{ toJson .root.Values.outside.sourceRanges }}
  # A node that has handed over still forwards.
  publishNotReadyAddresses: {{ .isNode }}
  selector: {{- .selector | nindent 4 }}
  ports: {{- .ports | nindent 4 }}
{{- end }}

{{- $nameservers := include "gantry.selector" (dict "root" . "part" "nameserver") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-pods
  labels: {{- include "gantry.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Pods need each other's names to become ready, and while they stop.
  publishNotReadyAddresses: true
  selector: {{- include "gantry.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gantry.labels" . | nindent 4 }}
spec:
  selector: {{- $nameservers | nindent 4 }}
  ports: {{- include "gantry.nameserverPorts" . | nindent 4 }}

{{- if .Values.outside.domain }}
{{- if not .Values.outside.insideNetworks }}
{{- fail "outside.domain needs outside.insideNetworks, or pods would be told outside names too" }}
{{- end }}
{{ include "gantry.outsideService" (dict
  "root" .
  "name" (printf "%s-outside" .Release.Name)
  "isNode" false
  "selector" $nameservers
  "ports" (include "gantry.nameserverPorts" .)) }}
{{- range $group := .Values.groups }}
{{- range $i := until (int $.Values.node.replicas) }}
{{- $pod := printf "%s-%s-%d" $.Release.Name $group $i }}
{{ include "gantry.outsideService" (dict
  "root" $
  "name" $pod
  "isNode" true
  "selector" (printf "statefulset.kubernetes.io/pod-name: %s" $pod)
  "ports" "- {name: vip, port: 10909}\n- {name: grpc, port: 10910}\n- {name: remoting, port: 10911}") }}
{{- end }}
{{- end }}
{{- end }}
