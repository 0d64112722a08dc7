# Two replicas on a shared PostgreSQL. Push the image, name it below, and create the secret:
#
#   kubectl create secret generic dataforge \
#     --from-literal=DATAFORGE_TOKEN="$(openssl rand -hex 32)" \
#     --from-literal=DATAFORGE_STATE=postgres://dataforge:PASSWORD@postgres/dataforge \
#     --from-literal=DATAHUB_GMS_TOKEN=TOKEN
apiVersion: v1
kind: ConfigMap
metadata:
  name: dataforge
data:
  dataforge.toml: |
    # Your GMS's service. `dataforge init` writes a starter for the rest.
    datahub_gms_url = "http://datahub-datahub-gms:8080"
    # datahub_frontend_url = "https://datahub.example.com"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dataforge
spec:
  replicas: 2
  selector:
    matchLabels: {app: dataforge}
  template:
    metadata:
      labels: {app: dataforge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dataforge
          image: dataforge:0.2.0
          args: [watch, --listen, "0.0.0.0:9280", --config, /etc/dataforge/dataforge.toml, --log-format, json]
          env:
            # Required by name: on a state each, both replicas would lead and send every message.
            - name: DATAFORGE_STATE
              valueFrom:
                secretKeyRef: {name: dataforge, key: DATAFORGE_STATE}
          envFrom:
            - secretRef: {name: dataforge}
          ports:
            - {name: http, containerPort: 9280}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/dataforge, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: dataforge}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: dataforge
spec:
  selector: {app: dataforge}
  ports:
    - {name: http, port: 9280, targetPort: http}
