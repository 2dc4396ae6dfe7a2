apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - scaled-object.yaml # needs KEDA; without it, remove this line and set `replicas`

images:
  - name: tickvane
    newName: registry.example.com/tickvane
    newTag: 0.1.0

# A change here renames the ConfigMap, which rolls the pods.
configMapGenerator:
  - name: tickvane
    literals:
      - TICKVANE_BROKERS=kafka.kafka.svc.cluster.local:9092
      - TICKVANE_NAME=tickvane
