{{- if eq .Values.role "standby" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: pivot-config
  namespace: {{ quote .Release.Namespace }}
# The daemon reloads a changed file, and keeps the old one if the new one is bad.
data:
  pivot.yaml: |
    {{- include "pivot.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pivot
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: pivot}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: pivot}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pivot}
    spec:
      serviceAccountName: pivot-mover
      enableServiceLinks: false
      {{- range $name, $value := pick .Values.AsMap "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with $value }}
      {{ $name }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      # SIGTERM lets an unpause finish. A run that is killed later is resumed by the other replica.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pivot}
      containers:
        - name: pivot
          image: {{ required "Set `image` to the one that you built from deploy/Containerfile." .Values.image | quote }}
          args: [daemon, --config, /etc/pivot/config/pivot.yaml]
          envFrom:
            - secretRef: {name: {{ quote .Values.storeSecret }}, optional: true}
          ports:
            - {name: http, containerPort: {{ include "pivot.port" . }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Generous, since a restart in mid-move makes the freeze longer.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # No subPath: the kubelet updates only whole volumes.
          volumeMounts:
            - {name: config, mountPath: /etc/pivot/config, readOnly: true}
            - {name: credentials, mountPath: /etc/pivot/credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: pivot-config}
        - name: credentials
          secret: {secretName: {{ quote .Values.credentialsSecret }}, defaultMode: 288} # 0440
        # Keys pass through here on their way into a TLS context.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: pivot
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: pivot}
spec:
  selector: {app.kubernetes.io/name: pivot}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pivot
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: pivot}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pivot}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pivot
  namespace: {{ quote $.Release.Namespace }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: pivot}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  # A rule with no `from` would let everyone in.
  {{- with .from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
