apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: estimand
  labels:
    app.kubernetes.io/name: estimand
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: estimand
