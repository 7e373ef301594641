package cluster

import (
	"strings"
	"testing"
)

func TestMountOverConfigFilesIsRejected(t *testing.T) {
	const disk = "disks: [{match: {serial: S}, mount: /var/data}]"
	for text, hiddenPath := range map[string]string{
		"machine: {" + disk + ", files: [{path: /var/data/a/b}]}":                  "/var/data/a/b",
		"machine: {files: [{path: /var/data/a}]}\nroles: {worker: {" + disk + "}}": "/var/data/a",
		"machine: {" + disk + "}\npki: {directory: /var/data}":                     "/var/data",
	} {
		if problems := parseProblems(t, "c.yaml", minimalFile+text); len(problems) != 1 || !strings.Contains(problems.Error(), "would hide "+hiddenPath+",") {
			t.Errorf("%s: got %v, expected one problem that names %s", text, problems, hiddenPath)
		}
	}
	mustParse(t, minimalFile+"machine: {"+disk+", files: [{path: /var/database}]}")
}
