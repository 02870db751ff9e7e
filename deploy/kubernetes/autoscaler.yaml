apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: estimand
  labels:
    app.kubernetes.io/name: estimand
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: estimand
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          # Small requests all run on one of the pod's two cores, so they never reach 50%.
          averageUtilization: 40
