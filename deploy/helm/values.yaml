# deploy/kubernetes is made from these defaults: after a change here or in templates, run make manifests.

image:
  repository: warren
  tag: latest
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Before you lower this, forget the highest nodes: see docs/deploy.md.
replicas: 3

# A Secret with the keys cluster-secret and admin-password. You make it, so no upgrade or uninstall can change it.
# Default: the name of the StatefulSet.
secretName: ""

# Each pod's volume. Kubernetes refuses to change these in a StatefulSet that exists.
storage:
  size: 20Gi
  # Default: the cluster's default class.
  className: ""

# Publishers are blocked at 0.6 of the memory limit. A CPU limit would only delay confirms.
resources:
  requests: {cpu: 500m, memory: 2Gi}
  limits: {memory: 2Gi}

spread:
  # While there are fewer machines than this, a pod waits rather than share one. For a cluster of one machine, set 1.
  machines: 3
  # The same for zones. With 0, pods go to different zones where they can, and machines need no zone label.
  zones: 0

# The field of the pod that names its zone. Kubernetes copies this label from the machine since 1.35. Where the
# field is missing, a node has no zone. With spec.nodeName, each machine counts as a zone.
zoneFieldPath: metadata.labels['topology.kubernetes.io/zone']

service:
  type: ClusterIP
  annotations: {}

# AMQP 0-9-1 and 1.0 are always served. Each of these opens its plain port, its port with TLS, or both, as AMQP does.
protocols:
  # 1883 and 8883.
  mqtt: false
  # 61613 and 61614.
  stomp: false
  # The same over WebSocket: 15675 and 15676, and 15674 and 15673.
  webMQTT: false
  webSTOMP: false
  # The origins of the pages that may use those two, such as https://shop.example.
  origins: []

tls:
  # A Secret with tls.crt and tls.key, such as cert-manager makes. Naming it turns TLS on. A renewal needs no restart.
  secretName: ""
  # Whether to go on serving clients without TLS, too.
  keepPlain: false
  # Whether clients must show a certificate from an authority in that Secret's ca.crt. Those of HTTP and WebSocket need none.
  requireClientCert: false

# Logins by OAuth 2, LDAP or an HTTP service.
logins:
  # The settings of docs/logins.md by their names, such as auth-backends: [internal, ldap].
  settings: {}
  # A Secret with the passwords, authorities and keys that those name. Its key NAME is the file /etc/warren/logins/NAME.
  secretName: ""

# These two need the Prometheus Operator. The labels are those by which your Prometheus selects such objects.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}

# It limits what comes in. Only the nodes may reach each other's peer ports.
networkPolicy:
  enabled: false
  # Who may reach the ports for clients, as in a NetworkPolicy's "from". Default: the pods of this namespace.
  clients:
    - podSelector: {}
  # Who may reach the metrics, which name queues with no login.
  monitoring:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

backup:
  enabled: false
  # Each is a CronJob that replaces /backups/NAME.zip, so the backups cannot grow in number. Set one to null to drop it.
  schedules:
    daily: "0 3 * * *"
    weekly: "0 5 * * 0"
  # A PersistentVolumeClaim of yours for /backups. Without one, /backups ends with the pod, and upload is needed.
  claimName: ""
  # A container that runs after a complete backup, to copy $BACKUP_FILE elsewhere: its image, command, args, env and so on.
  upload: {}
  # An administrator, and the key of its password in the Secret above. The password goes into a URL, so
  # any of @ / ? # % in it must be percent-encoded.
  user: admin
  passwordKey: admin-password
  # With TLS, a name that is in the certificate and leads to the Service. Default: SERVICE.NAMESPACE.svc.
  host: ""
  # A backup that takes longer is stopped, so that it cannot hold up the next.
  deadlineSeconds: 21600
  resources:
    requests: {cpu: 100m, memory: 256Mi}

# More for the nodes' pods, as in a pod's spec. Any setting of docs/configuration.md is a variable in env.
env: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
