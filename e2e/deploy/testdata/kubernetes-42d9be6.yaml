---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
spec:
  replicas: 3
  serviceName: warren-peers
  # No node is ready without a majority, so none can wait for the one before it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "15672"
    spec:
      # WARREN_STOP_PATIENCE and a little more. A node that can be spared stops within seconds.
      terminationGracePeriodSeconds: 3630
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: warren
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: warren
      containers:
        - name: warren
          image: warren
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: WARREN_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: WARREN_ADVERTISE_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: WARREN_JOIN, value: warren-peers}
            # Leave this as it is when you scale. Other pods only join, so they can never found a second cluster.
            - {name: WARREN_FOUNDERS, value: "warren-0,warren-1,warren-2"}
            # A rolling update does not look at the pods that it has yet to reach, and one of those may be down.
            - {name: WARREN_STOP_PATIENCE, value: 1h}
            - {name: WARREN_CLUSTER_SECRET_FILE, value: /etc/warren/secrets/cluster-secret}
            - {name: WARREN_DEFAULT_USER, value: admin}
            - {name: WARREN_DEFAULT_PASS_FILE, value: /etc/warren/secrets/admin-password}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: rpc, containerPort: 7672}
            - {name: gossip, containerPort: 8672}
            - {name: gossip-udp, containerPort: 8672, protocol: UDP}
          # It answers while the log is read and while the node is cut off, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # Publishers are blocked at 0.6 of the memory limit. A CPU limit would only delay confirms.
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
            - {name: secrets, mountPath: /etc/warren/secrets, readOnly: true}
      volumes:
        - name: secrets
          secret:
            secretName: warren
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
# For clients. It leads only to nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
spec:
  selector:
    app.kubernetes.io/name: warren
  ports:
    - {name: amqp, port: 5672, targetPort: amqp}
    - {name: http, port: 15672, targetPort: http}
---
# For the nodes, which must find each other before any can be ready.
apiVersion: v1
kind: Service
metadata:
  name: warren-peers
  labels:
    app.kubernetes.io/name: warren
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: warren
  ports:
    - {name: rpc, port: 7672, targetPort: rpc}
    - {name: gossip, port: 8672, targetPort: gossip}
    - {name: gossip-udp, port: 8672, targetPort: gossip-udp, protocol: UDP}
