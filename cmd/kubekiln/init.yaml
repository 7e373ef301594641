# yaml-language-server: $schema=kubekiln.schema.json
version: 1
name: demo
kubernetes: 1.37.2

# With three or five control planes, set one of these:
# vip: 192.0.2.10                  # an unused address, assigned to a healthy control-plane node
# endpoint: api.example.com:6443   # an external load balancer

# The addresses here are examples. They work with `kubekiln try`; change them for real machines.
network:
  nodes: 192.0.2.0/24              # the node subnet; the firewall trusts only these addresses
  gateway: 192.0.2.1
  nameservers: [192.0.2.1]

controlPlane:
  schedulable: true                # run pods on the control plane; remove this once you have workers

# Settings for every machine. A role or a node can override each.
machine:
  os: kiln                         # kubekiln's image; or flatcar, fedora-coreos, debian, ubuntu, rhel
  platform: metal                  # or OTHER_PLATFORMS
  sshKeys: []                      # lines from .pub files; without any, there is no way to log in

# Control planes need a fixed address: with a prefix it is set statically, without one DHCP must
# assign it. Workers need no entry at all, since any machine that boots out/roles/worker joins.
nodes:
  - name: cp1
    role: control-plane
    address: 192.0.2.11/24
  # - name: w1
  #   role: worker
  #   address: 192.0.2.21/24
  #   labels: {disk: ssd}
