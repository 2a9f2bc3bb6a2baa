# Three replicas of pdp, on a Redis that you provide. It needs Kubernetes 1.30 or later. Set the image, public_url and
# Redis's host below, and first make:
#
#   kubectl create secret generic pdp --from-file=secret=pdp.secret --from-file=redis-password=redis.password
#   kubectl create secret tls pdp-tls --cert=server.pem --key=server.key
#   pdp bundle policy > policy.yaml
#   kubectl create configmap pdp-policy --from-file=policy.yaml
#
# Use the bundle and not the folder: kubectl leaves out subfolders, and any deny rules in them.
# `openssl rand -hex 32 > pdp.secret` makes the secret. The password's file must not end in a newline.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pdp
data:
  pdp.yaml: |
    listen: 0.0.0.0:8470
    public_url: https://pdp.example.com
    tls: {cert: /etc/pdp-tls/tls.crt, key: /etc/pdp-tls/tls.key}
    policy: /etc/pdp-policy
    data_dir: /var/lib/pdp
    secret_file: /etc/pdp-secret/secret
    redis:
      url: rediss://pdp:${REDIS_PASSWORD}@redis.example.com:6379
    # To archive the audit trail, mount one ReadWriteMany volume in every replica, and set audit.archive_dir.
    keys:
      # No key has this hash. Replace the entry with those that `pdp keygen` prints.
      - {name: agent, sha256: "0000000000000000000000000000000000000000000000000000000000000001", can: [decide, assert]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pdp
spec:
  serviceName: pdp-replicas
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: pdp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pdp}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause below, calls in flight, and draining the journal.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: pdp}
      containers:
        - name: pdp
          image: registry.example.com/pdp:v0.1.0
          ports:
            - {name: https, containerPort: 8470}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: pdp, key: redis-password}
            - {name: GOMEMLIMIT, value: 900MiB}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          # A restart cures neither a Redis that is away nor a full journal, so only readiness hears of those.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          # pdp closes its port at SIGTERM, so the Service must have dropped it by then.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole volumes are mounted, since one with a subPath is never updated and so never reloads.
          volumeMounts:
            - {name: journal, mountPath: /var/lib/pdp}
            - {name: config, mountPath: /etc/pdp, readOnly: true}
            - {name: policy, mountPath: /etc/pdp-policy, readOnly: true}
            - {name: secret, mountPath: /etc/pdp-secret, readOnly: true}
            - {name: tls, mountPath: /etc/pdp-tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: pdp}}
        - {name: policy, configMap: {name: pdp-policy}}
        - name: secret
          secret:
            secretName: pdp
            defaultMode: 288 # 0440
            items: [{key: secret, path: secret}]
        - {name: tls, secret: {secretName: pdp-tls, defaultMode: 288}}
  # A journal holds answered decisions that the chain may not have yet, so it outlives its pod.
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: pdp
spec:
  selector: {app.kubernetes.io/name: pdp}
  ports:
    - {name: https, port: 8470, targetPort: https}
---
# Each replica has its own metrics, so Prometheus finds them here.
apiVersion: v1
kind: Service
metadata:
  name: pdp-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: pdp}
  ports:
    - {name: https, port: 8470, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pdp
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: pdp}
