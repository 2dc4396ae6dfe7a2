# Adds replicas as the consumer group falls behind. KEDA asks Kafka, so scaling needs no Prometheus.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tickvane
spec:
  scaleTargetRef:
    name: tickvane
  # Never zero: quiet minutes close, and day plans go out, by the clock.
  minReplicaCount: 1
  # The partitions of an input topic. More replicas would sit idle.
  maxReplicaCount: 4
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Lag vanishes as soon as there are enough replicas, and every change moves partitions.
        scaleUp:
          stabilizationWindowSeconds: 60
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 600}
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: TICKVANE_BROKERS
        consumerGroupFromEnv: TICKVANE_NAME
        lagThreshold: "50000"
        offsetResetPolicy: earliest
