apiVersion: v1
kind: Service
metadata:
  name: estimand
  labels:
    app.kubernetes.io/name: estimand
spec:
  selector:
    app.kubernetes.io/name: estimand
  ports:
    - name: http
      port: 80
      targetPort: http
