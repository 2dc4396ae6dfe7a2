apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickvane
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tickvane}
