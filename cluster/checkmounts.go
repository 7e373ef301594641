package cluster

// checkMountPoints rejects a data disk whose mount would shadow files of the config, which are written before it is mounted.
func (l *loader) checkMountPoints(m *Machine, layers machineLayers) {
	if len(m.Disks) == 0 {
		return
	}
	paths := []string{l.cluster.PKI.Directory}
	for _, file := range m.Files {
		paths = append(paths, file.Path)
	}
	for i, disk := range m.Disks {
		for _, path := range paths {
			if disk.Mount != "" && isUnderDirectory(path+"/", disk.Mount) && !l.isFull() {
				l.errorf(formatIndexPath(l.findSourceField(layers, "disks"), i)+".mount",
					"a disk at %s would hide %s, which is written before disks are mounted; move one of them", disk.Mount, path)
			}
		}
	}
}
