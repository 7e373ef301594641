package pki_test

import (
	"bytes"
	"fmt"
	"log"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/pki"
)

var now = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func newCluster() (*cluster.Cluster, *pki.Secrets) {
	c, err := cluster.Parse("cluster.yaml", []byte(`
name: demo
kubernetes: 1.37.2
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11}
  - {name: w1, role: worker}
`))
	if err != nil {
		log.Fatal(err)
	}
	secrets, err := pki.NewSecrets(c, now)
	if err != nil {
		log.Fatal(err)
	}
	return c, secrets
}

// A named worker gets one certificate, which only permits requesting that node's kubelet certificate.
func ExampleLeaves() {
	c, secrets := newCluster()
	for _, leaf := range pki.Leaves(c, &c.Nodes[1]) {
		fmt.Println(leaf.Name, leaf.CommonName, secrets.Expiry("w1", leaf).Format(time.DateOnly))
	}
	// Output: join kubekiln:join:w1 2036-12-29
}

// Saved secrets issue the same bytes in every later run.
func ExampleParseSecrets() {
	c, secrets := newCluster()
	first, _ := secrets.Issue("", pki.Admin)
	saved, _ := secrets.Marshal()

	loaded, err := pki.ParseSecrets(saved)
	if err != nil {
		log.Fatal(err)
	}
	changed, err := loaded.Update(c, now.AddDate(0, 6, 0))
	if err != nil {
		log.Fatal(err)
	}
	second, _ := loaded.Issue("", pki.Admin)
	fmt.Println("must be saved again:", changed)
	fmt.Println("same certificate:", bytes.Equal(first.Cert, second.Cert))
	// Output:
	// must be saved again: false
	// same certificate: true
}

func ExampleKubeconfig_Marshal() {
	text, err := pki.Kubeconfig{
		Cluster: "demo", Server: "https://192.0.2.11:6443", User: "me", CAFile: "ca.crt", CertFile: "me.crt", KeyFile: "me.key",
	}.Marshal()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// apiVersion: v1
	// kind: Config
	// clusters:
	//     - name: demo
	//       cluster:
	//         server: https://192.0.2.11:6443
	//         certificate-authority: ca.crt
	// users:
	//     - name: me
	//       user:
	//         client-certificate: me.crt
	//         client-key: me.key
	// contexts:
	//     - name: me@demo
	//       context:
	//         cluster: demo
	//         user: me
	// current-context: me@demo
}
