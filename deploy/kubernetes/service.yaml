apiVersion: v1
kind: Service
metadata:
  name: tickvane
  labels: {app.kubernetes.io/name: tickvane}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8000"
spec:
  selector: {app.kubernetes.io/name: tickvane}
  # Each replica knows only its own symbols, so a live page must keep to one replica.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8000, targetPort: http}
