# Change the endpoint and the bucket's name here, and set the same values in main.tf.
name: prod
kubernetes: 1.37.2
endpoint: api.prod.example.com:6443
network:
  nodes: 10.0.0.0/16
artifacts:
  mirror: https://example-prod-mirror.s3.eu-central-1.amazonaws.com
machine:
  os: debian
  platform: aws
  cloudProvider: {name: external}
addons:
  manifests: [cloud-controller.yaml]
# A control plane has the name that EC2 derives from its address, by which the cloud controller identifies it.
nodes:
  - {name: ip-10-0-0-11.eu-central-1.compute.internal, role: control-plane, address: 10.0.0.11, revision: "1"}
  - {name: ip-10-0-1-11.eu-central-1.compute.internal, role: control-plane, address: 10.0.1.11, revision: "1"}
  - {name: ip-10-0-2-11.eu-central-1.compute.internal, role: control-plane, address: 10.0.2.11, revision: "1"}
