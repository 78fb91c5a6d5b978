# Workers commit their group's offsets at the model's frontier, so the group's lag is the model's.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamgrad-worker
spec:
  scaleTargetRef:
    name: streamgrad-worker
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600 # each change of size discards unsent work
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: KAFKA_BOOTSTRAP
        consumerGroup: shipping.workers
        topic: shipping
        lagThreshold: "1000000" # events a worker
        offsetResetPolicy: earliest
