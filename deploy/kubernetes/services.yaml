# Made from deploy/helm by make manifests. Put your own changes in kustomization.yaml.
---
# Source: warren/templates/services.yaml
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
# Source: warren/templates/services.yaml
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
