# Change the endpoint and the bucket's name here, and set the same values in main.tf.
name: prod
kubernetes: 1.37.2
endpoint: api.prod.example.com:6443
network:
  nodes: 10.0.0.0/24
artifacts:
  mirror: https://example-prod-mirror.fsn1.your-objectstorage.com
machine: {os: debian, platform: hetzner}
nodes:
  - {name: cp1, role: control-plane, address: 10.0.0.11, revision: "1"}
  - {name: cp2, role: control-plane, address: 10.0.0.12, revision: "1"}
  - {name: cp3, role: control-plane, address: 10.0.0.13, revision: "1"}
  - {name: w1, role: worker, address: 10.0.0.21}
