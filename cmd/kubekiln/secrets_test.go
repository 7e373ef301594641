package main

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/kubekiln/kubekiln/internal/build/inspect"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

const threeRoleClusterYAML = `name: demo
kubernetes: 1.37.2
roles: {gpu: {}}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11/24}
  - {name: e1, role: etcd, address: 192.0.2.12/24}
  - {name: w1, role: worker}
`

const buildTimeout = 10 * time.Minute

// buildClusterYAML builds a cluster file in the current directory, and returns the error output if the command fails.
func buildClusterYAML(t *testing.T, text string) (errorOutput string) {
	t.Helper()
	testutil.NoError(t, errors.Join(writeStubNodeBinary(), os.WriteFile("cluster.yaml", []byte(text), 0o600)))
	discardOutput := func(cmd *exec.Cmd) { cmd.Stdout = io.Discard }
	if _, err := command.Run(t.Context(), buildTimeout, []string{"kubekiln", "build", "cluster.yaml"}, discardOutput); err != nil {
		return err.Error()
	}
	return ""
}

func TestMachineReceivesOnlyRequiredSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	if errorOutput := buildClusterYAML(t, threeRoleClusterYAML); errorOutput != "" {
		t.Fatal(errorOutput)
	}
	s := testutil.Must(project.Read("cluster.yaml", "", time.Now())).Secrets
	serviceAccount, _ := s.ServiceAccountKey()
	const controlPlane = "nodes/cp1 roles/control-plane"
	for name, secret := range map[string]struct {
		value           []byte
		expectedTargets string
	}{
		"the cluster CA's key":     {s.CA(pki.ClusterCA).Key, controlPlane},
		"the front-proxy CA's key": {s.CA(pki.FrontProxyCA).Key, controlPlane},
		"the etcd CA's key":        {s.CA(pki.EtcdCA).Key, "nodes/cp1 nodes/e1 roles/control-plane roles/etcd"},
		"the service-account key":  {serviceAccount, controlPlane},
		"the encryption key":       {base64.StdEncoding.AppendEncode(nil, s.EncryptionKey()), controlPlane},
		"the gpu role's token":     {[]byte(s.Token("gpu").Secret), controlPlane + " roles/gpu"},
	} {
		for _, format := range []string{project.IgnitionFile, project.UserDataFile} {
			var targetDirs []string
			for _, id := range inspect.ListTargets("out") {
				dir := id.Dir()
				m, _, err := inspect.Parse(testutil.Must(os.ReadFile(filepath.Join("out", dir, format))))
				for _, f := range testutil.Must(m, err).Files {
					if !bytes.Contains(f.Content, secret.value) {
						continue
					}
					if targetDirs = append(targetDirs, dir); !f.IsSecret() {
						t.Errorf("%s: %s is world-readable in %s", dir, name, f.Path)
					}
				}
			}
			if actual := strings.Join(slices.Compact(targetDirs), " "); actual != secret.expectedTargets {
				t.Errorf("%s is in the %s of %s, expected %s", name, format, actual, secret.expectedTargets)
			}
		}
	}
}

func TestAgeRecipients(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second := testutil.Must(age.GenerateX25519Identity()), testutil.Must(age.GenerateX25519Identity())
	formatRecipients := func(identity *age.X25519Identity) string {
		return "secrets: {ageRecipients: [" + identity.Recipient().String() + "]}"
	}
	var secrets, config []byte
	for i, step := range []struct {
		settings, key, expectedError string
		rewritten                    bool
	}{
		{"", "", "", true},
		{formatRecipients(first), "", "could not decrypt it", false},
		{formatRecipients(first), first.String(), "", true},
		{formatRecipients(first), first.String(), "", false},
		{formatRecipients(first), "", "set KUBEKILN_AGE_KEY", false},
		{formatRecipients(first), second.String(), "decrypt secrets.yaml", false},
		{"", first.String(), "is empty, but secrets.yaml is encrypted", false},
		{formatRecipients(second), first.String() + "\n" + second.String(), "", true},
		{formatRecipients(second), second.String(), "", false},
		{formatRecipients(second), first.String(), "decrypt secrets.yaml", false},
	} {
		t.Setenv("KUBEKILN_AGE_KEY", step.key)
		t.Setenv("KUBEKILN_AGE_KEY_FILE", "")
		actual := buildClusterYAML(t, threeRoleClusterYAML+step.settings)
		if !strings.Contains(actual, step.expectedError) || step.expectedError == "" && actual != "" {
			t.Fatalf("step %d: got %q, expected %q", i, actual, step.expectedError)
		}
		nextSecrets, nextConfig := testutil.Must(os.ReadFile("secrets.yaml")), testutil.Must(os.ReadFile("out/nodes/cp1/config.ign"))
		if bytes.Equal(secrets, nextSecrets) == step.rewritten {
			t.Errorf("step %d: got secrets file rewritten = %v, expected %v", i, !step.rewritten, step.rewritten)
		}
		if i >= 2 && (bytes.Contains(nextSecrets, []byte("PRIVATE KEY")) || !bytes.Equal(config, nextConfig)) {
			t.Errorf("step %d: the secrets are not encrypted, or the output changed", i)
		}
		secrets, config = nextSecrets, nextConfig
	}
}
