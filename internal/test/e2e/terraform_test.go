//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

const terraformCluster = `name: tf
kubernetes: %s
artifacts: {mirror: "https://files.example.com/k"}
machine:
  files: [{path: /etc/motd, content: "${not.an.expression} %%{ if }"}]
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24, revision: "%s"}
  - {name: cp2, role: control-plane, address: 192.0.2.12/24}
  - {name: cp3, role: control-plane, address: 192.0.2.13/24, platform: aws, os: debian}
  - {name: w1, role: worker, labels: {tier: %s}}
  - {name: w2, role: worker}
`

// terraformRoot treats terraform_data as the examples treat a VM. The wait only records its arguments,
// since no machine boots here.
const terraformRoot = `
module "cluster" {
  source       = "./out/terraform"
  machine_ids  = { for name, vm in terraform_data.vm : name => vm.id }
  wait_command = ["sh", "-c", "ls \"$2\" \"$3\" && echo waited >>waits", "wait"]
}

resource "terraform_data" "node" {
  for_each = module.cluster.nodes
  input    = each.value.id
}

resource "terraform_data" "vm" {
  for_each         = module.cluster.nodes
  triggers_replace = module.cluster.node_user_data[each.key].base64
  lifecycle {
    ignore_changes       = [triggers_replace]
    replace_triggered_by = [terraform_data.node[each.key]]
  }
}

output "all" {
  sensitive = true
  value = {
    ids        = merge({ for name, node in module.cluster.nodes : name => node.id }, { cluster = module.cluster.id })
    vms        = { for name, vm in terraform_data.vm : name => vm.id }
    data       = { for name, data in module.cluster.node_user_data : name => data.base64 }
    artifacts  = module.cluster.artifacts
    text       = module.cluster.role_user_data.worker.text
    kubeconfig = module.cluster.kubeconfig
  }
}
`

type terraformOutputs struct {
	IDs, VMs, Data, Artifacts map[string]string
	Text, Kubeconfig          string
}

func TestTerraform(t *testing.T) {
	binary := binaries.EnsureCondaExecutable(t, "tofu", "opentofu", "1.11")
	c := newCluster(t, fmt.Sprintf(terraformCluster, "1.37.1", "1", "a"))
	tofu := func(args ...string) string {
		t.Helper()
		return c.runCommand(c.newProcess(binary, args...))
	}
	read := func(name string) string {
		t.Helper()
		data, err := os.ReadFile(filepath.Join(c.Dir, name))
		c.Must(err)
		return string(data)
	}
	apply := func() (o terraformOutputs) {
		t.Helper()
		c.RunKubekiln("export", "terraform", "cluster.yaml")
		tofu("init", "-input=false")
		if printed := tofu("apply", "-auto-approve"); strings.Contains(printed, "ignition\":") || strings.Contains(printed, "client-key-data") {
			t.Errorf("the apply shows secrets:\n%s", printed)
		}
		c.Must(json.Unmarshal([]byte(tofu("output", "-json", "all")), &o))
		return o
	}
	c.Must(os.WriteFile(filepath.Join(c.Dir, "main.tf"), []byte(terraformRoot), 0o600))

	last := apply()
	for node, file := range map[string]string{"cp1": "config.ign", "cp3": "user-data"} {
		if last.Data[node] != base64.StdEncoding.EncodeToString([]byte(read("out/nodes/"+node+"/"+file))) {
			t.Errorf("the user data of %s is not its %s", node, file)
		}
	}
	if last.Text != read("out/roles/worker/config.ign") || last.Kubeconfig != read("out/admin.kubeconfig") || read(last.Artifacts["kubekiln-node"]) == "" {
		t.Error("the role's user data, the kubeconfig or the artifacts differ from the output's")
	}
	c.RunKubekiln("export", "terraform", "cluster.yaml")
	tofu("plan", "-detailed-exitcode")

	for _, step := range []struct{ what, version, revision, tier, replaced string }{
		{"one worker's labels", "1.37.1", "1", "b", "w1"},
		{"the version", "1.37.2", "1", "b", "w1 w2"},
		{"one member's revision", "1.37.2", "2", "b", "cp1"},
	} {
		c.WriteClusterFile(fmt.Sprintf(terraformCluster, step.version, step.revision, step.tier))
		next := apply()
		if ids, vms := listChangedKeys(last.IDs, next.IDs), listChangedKeys(last.VMs, next.VMs); ids != step.replaced || vms != step.replaced {
			t.Errorf("%s changed the IDs of %q and replaced %q, expected %q", step.what, ids, vms, step.replaced)
		}
		last = next
	}
	if waits := strings.Count(read("waits"), "waited"); waits != 4 {
		t.Errorf("waited %d times in 4 applies", waits)
	}
}

// TestTerraformExamples checks what can be checked without the clouds' providers: that each example's
// cluster exports, and that its code parses.
func TestTerraformExamples(t *testing.T) {
	tofu := binaries.EnsureCondaExecutable(t, "tofu", "opentofu", "1.11")
	for _, name := range []string{"aws", "hetzner", "libvirt", "openstack"} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(binaries.RepositoryRoot(t), "examples", "terraform", name))); err != nil {
			t.Fatal(err)
		}
		t.Log(binaries.Run(t, filepath.Join(binaries.BuildCommands(t), "kubekiln"), "export", "terraform", filepath.Join(dir, "cluster.yaml")))
		binaries.Run(t, tofu, "fmt", "-check", "-diff", "-recursive", dir)
		binaries.Run(t, tofu, "-chdir="+dir, "get")
	}
}

func listChangedKeys(a, b map[string]string) string {
	return strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(key string) bool { return a[key] == b[key] }), " ")
}
