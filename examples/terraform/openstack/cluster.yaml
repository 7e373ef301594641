# Change the mirror to the public URL of the container prod-mirror in your project.
name: prod
kubernetes: 1.37.2
network:
  nodes: 10.0.0.0/24
artifacts:
  mirror: https://swift.example.com/v1/AUTH_project/prod-mirror
machine: {os: debian, platform: openstack}
nodes:
  - {name: cp1, role: control-plane, address: 10.0.0.11, revision: "1"}
  - {name: cp2, role: control-plane, address: 10.0.0.12, revision: "1"}
  - {name: cp3, role: control-plane, address: 10.0.0.13, revision: "1"}
  - {name: w1, role: worker, address: 10.0.0.21}
