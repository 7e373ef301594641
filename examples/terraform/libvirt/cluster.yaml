# The addresses are those of libvirt's default network. Exclude them from its DHCP range.
name: lab
kubernetes: 1.37.2
vip: 192.168.122.10
network:
  gateway: 192.168.122.1
  nameservers: [192.168.122.1]
artifacts:
  mirror: http://192.168.122.1/kubekiln
machine: {os: debian, platform: qemu}
nodes:
  - {name: cp1, role: control-plane, address: 192.168.122.11/24, revision: "1"}
  - {name: cp2, role: control-plane, address: 192.168.122.12/24, revision: "1"}
  - {name: cp3, role: control-plane, address: 192.168.122.13/24, revision: "1"}
  - {name: w1, role: worker, address: 192.168.122.21/24}
