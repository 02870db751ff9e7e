apiVersion: apps/v1
kind: Deployment
metadata:
  name: estimand
  labels:
    app.kubernetes.io/name: estimand
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: estimand
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: estimand
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # A Service called estimand would otherwise set ESTIMAND_PORT to its own address.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The drain, then a last upload, its wait and its work: 5 + 15 + 30 + 60 s.
      terminationGracePeriodSeconds: 115
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: estimand
      containers:
        - name: estimand
          image: estimand:0.2.0
          ports:
            - name: http
              containerPort: 8000
          env:
            # Keep serving until every proxy has heard that the pod is going.
            - name: ESTIMAND_DRAIN_SECONDS
              value: "5"
          resources:
            # The CPU limit sets the number of workers.
            requests:
              cpu: "2"
              memory: 8Gi
            limits:
              cpu: "2"
              memory: 8Gi
          startupProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 512Mi
