apiVersion: apps/v1
kind: Deployment
metadata:
  name: pivot
  namespace: pivot
spec:
  replicas: 2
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
          # Build it from deploy/Containerfile, and name it under `images` in your overlay.
          image: pivot
          args: [daemon, --config, /etc/pivot/config/pivot.yaml]
          envFrom:
            - secretRef: {name: pivot-store, optional: true}
          ports:
            - {name: http, containerPort: 9464}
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
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # No subPath: the kubelet updates only whole volumes.
          volumeMounts:
            - {name: config, mountPath: /etc/pivot/config, readOnly: true}
            - {name: credentials, mountPath: /etc/pivot/credentials, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: pivot-config}
        - name: credentials
          secret: {secretName: pivot-credentials, defaultMode: 288} # 0440
        # Keys pass through here on their way into a TLS context.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: pivot
  namespace: pivot
spec:
  selector: {app.kubernetes.io/name: pivot}
  ports:
    - {name: http, port: 9464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pivot
  namespace: pivot
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pivot}
