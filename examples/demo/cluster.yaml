# One control plane and one worker. `make demo` links lab/ to the binaries that `make lab` builds,
# so that nothing is downloaded.
name: demo
kubernetes: 1.37.2
controlPlane:
  schedulable: true
artifacts:
  directory: lab
images:
  preload: [lab/busybox.tar]
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: w1, role: worker, address: 192.0.2.21/24}
