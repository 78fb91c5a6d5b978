# kubectl apply -k deploy; see docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/reducer.yaml
  - kubernetes/worker.yaml
  - kubernetes/autoscaling.yaml # needs KEDA
  - kubernetes/server.yaml
  - kubernetes/service.yaml
  # - kubernetes/join.yaml # for a config that has a [join] table
  # - kubernetes/scorer.yaml # to write predictions to a topic
patches:
  - path: kubernetes/common.yaml
    target:
      kind: Deployment
configMapGenerator:
  - name: streamgrad
    files: [pipeline.toml]
images:
  - name: streamgrad
    newName: streamgrad # where you pushed the image
    newTag: 0.2.0
