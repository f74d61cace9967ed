{{/* A pod's name, a dot and this is its address, which outlasts its IP. */}}
{{- define "gantry.podDomain" -}}
{{ .Release.Name }}-pods.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "gantry.nameservers" -}}
{{- range $i := until (int .Values.nameserver.replicas) -}}
{{ if $i }};{{ end }}{{ $.Release.Name }}-nameserver-{{ $i }}.{{ include "gantry.podDomain" $ }}:9876
{{- end }}
{{- end }}

{{- define "gantry.etcdHosts" -}}
{{- range $i := until 3 -}}
{{ if $i }} {{ end }}{{ $.Release.Name }}-etcd-{{ $i }}.{{ include "gantry.podDomain" $ }}
{{- end }}
{{- end }}

{{- define "gantry.labels" -}}
app.kubernetes.io/name: gantry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes root, and part: a replica group's name, nameserver or etcd. */}}
{{- define "gantry.selector" -}}
{{ include "gantry.labels" .root }}
app.kubernetes.io/component: {{ .part | quote }}
{{- end }}

{{/* Takes root, the chart's own settings, and the user's, which win. Helm reads every number as a
float, and would print a large one with an exponent. */}}
{{- define "gantry.settings" -}}
{{- $all := dict
  "aclEnable" true
  "aclFile" "/etc/gantry/plain_acl.yml"
  "accessKey" "cluster"
  "tls.server.mode" (ternary "permissive" "enforcing" .root.Values.plainClients)
  "tls.server.certPath" "/etc/gantry/member.pem"
  "tls.server.keyPath" "/etc/gantry/member.key"
  "tls.server.trustCertPath" "/etc/gantry/ca.pem"
  "tls.enable" true
  "tls.http.enable" true -}}
{{- range $settings := list .own .given }}
{{- range $key, $value := $settings }}{{ $_ := set $all $key $value }}{{ end }}
{{- end }}
{{- range $key, $value := $all }}
{{ $key }}={{ kindIs "string" $value | ternary $value (toJson $value) }}
{{- end }}
{{- end }}

{{/* A StatefulSet and its disruption budget. Takes root, part, its values, replicas, stopSeconds,
config (a map of files), secrets (names), and container, the text of what is its own in that. */}}
{{- define "gantry.statefulSet" -}}
{{- $name := printf "%s-%s" .root.Release.Name .part }}
{{- if gt (len $name) 52 }}
{{- fail (printf "%s is too long for a StatefulSet: shorten the release's or the group's name" $name) }}
{{- end }}
{{- with .config }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "gantry.selector" $ | nindent 4 }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "gantry.selector" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gantry.selector" . | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "gantry.selector" . | nindent 4 }}
spec:
  serviceName: {{ .root.Release.Name }}-pods
  replicas: {{ .replicas }}
  # The first pod cannot become ready alone. Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "gantry.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gantry.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson .config | sha256sum }}
    spec:
      terminationGracePeriodSeconds: {{ .stopSeconds }}
      # The variables of Services named gantry or etcd would be read as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
      nodeSelector: {{ toJson .values.nodeSelector }}
      tolerations: {{ toJson .values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10911
        runAsGroup: 10911
        fsGroup: 10911
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- if .root.Values.spread.machines }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "gantry.selector" . | nindent 18 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: {{ .root.Values.spread.zones }}
          labelSelector:
            matchLabels: {{- include "gantry.selector" . | nindent 14 }}
      containers:
        - {{ .container | nindent 10 | trim }}
          resources: {{ toJson .values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/gantry}
            - {name: settings, mountPath: /etc/gantry, readOnly: true}
      volumes:
        - name: settings
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- if .config }}
              - configMap: {name: {{ $name }}}
              {{- end }}
              {{- range .secrets }}
              - secret: {name: {{ $.root.Release.Name }}-{{ . }}}
              {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .values.storage }}}
{{- end }}
