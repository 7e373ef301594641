//go:build lab

package pki

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// generateCAsScript uses OpenSSL to generate CAs in the file formats that users commonly provide.
const generateCAsScript = `
self_sign() { name=$1; shift; openssl req -x509 -key $name.key -subj /CN=$name -days 200 -out $name.crt "$@"; }
for name in ec etcd proxy root sub leaf named server nosign; do openssl ecparam -name prime256v1 -genkey -out $name.key; done
openssl genrsa -out rsa.key 2048
openssl genpkey -algorithm ed25519 -out ed.key
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-384 -out p384.key
for name in ec etcd proxy root rsa ed p384; do self_sign $name; done
self_sign sub -CA root.crt -CAkey root.key
self_sign leaf -addext basicConstraints=CA:FALSE
self_sign named -addext 'nameConstraints=permitted;DNS:example.com'
self_sign server -addext extendedKeyUsage=serverAuth
self_sign nosign -addext keyUsage=digitalSignature
openssl rsa -in rsa.key -traditional -out pkcs1.key
openssl rsa -in rsa.key -traditional -aes128 -passout pass:test -out legacy.key
openssl pkey -in rsa.key -aes128 -passout pass:test -out locked.key
openssl pkey -in rsa.key -outform der -out der.key
openssl x509 -in rsa.crt -outform der -out der.crt
openssl x509 -in rsa.crt -text -addtrust serverAuth -out trusted.crt
openssl crl2pkcs7 -nocrl -certfile rsa.crt -out rsa.p7b
openssl pkcs12 -export -in sub.crt -inkey sub.key -certfile root.crt -passout pass: -out sub.p12
openssl pkcs12 -in sub.p12 -nodes -passin pass: -out bags.pem
cat root.crt sub.crt >reversed.crt
{ printf '\357\273\277'; sed 's/$/\r/' ec.crt; } >windows.crt
`

func newClusterWithCA(cert, key string) *cluster.Cluster {
	return parseCluster("pki:\n  ca: {cert: " + cert + ", key: " + key + "}\n" +
		"  etcdCA: {cert: etcd.crt, key: etcd.key}\n  frontProxyCA: {cert: proxy.crt, key: proxy.key}")
}

func TestCustomCAs(t *testing.T) {
	t.Chdir(t.TempDir())
	binaries.Run(t, "sh", "-ec", generateCAsScript)
	now := time.Now()

	for cert, key := range map[string]string{
		"ec.crt": "ec.key", "windows.crt": "ec.key", "rsa.crt": "pkcs1.key", "trusted.crt": "rsa.key", "der.crt": "der.key",
		"ed.crt": "ed.key", "p384.crt": "p384.key", "sub.crt": "sub.key", "reversed.crt": "sub.key", "bags.pem": "bags.pem",
	} {
		c := newClusterWithCA(cert, key)
		s, err := NewSecrets(c, now)
		if err != nil {
			t.Fatalf("%s: %v", cert, err)
		}
		pairs := issueAll(s, c, &c.Nodes[0])
		if again, changed := reloadSecrets(s, c, now); changed || !reflect.DeepEqual(pairs, issueAll(again, c, &c.Nodes[0])) {
			t.Errorf("%s: reloading the secrets changed them or the issued certificates", cert)
		}
		if len(testutil.Must(ParseCertificates(s.CA(ClusterCA).Cert))) != 1 {
			t.Errorf("%s: CA returned the chain, expected only the CA's certificate", cert)
		}
		if bytes.Count(testutil.Must(s.Marshal()), []byte("PRIVATE KEY")) != 2 {
			t.Errorf("%s: the secrets file must contain no private key except the service-account key", cert)
		}
		testutil.NoError(t, errors.Join(os.WriteFile("bundle", s.TrustBundle(ClusterCA), 0o600), os.WriteFile("issued", pairs[APIServer].Cert, 0o600)))
		if cert != "sub.crt" {
			binaries.Run(t, "openssl", "verify", "-purpose", "sslserver", "-verify_ip", "10.96.0.1", "-CAfile", "bundle", "issued")
		}
	}

	for _, test := range []struct {
		cert, key, expected string
		age                 time.Duration
	}{
		{"rsa.crt", "locked.key", "pki.ca.key: locked.key: the key is encrypted", 0},
		{"rsa.crt", "legacy.key", "the key is encrypted", 0},
		{"rsa.crt", "ec.key", "does not match the certificate", 0},
		{"rsa.crt", "rsa.crt", "found no unencrypted", 0},
		{"leaf.crt", "leaf.key", "pki.ca.cert: leaf.crt: \"CN=leaf\" is not a CA", 0},
		{"nosign.crt", "nosign.key", "keyCertSign", 0},
		{"ec.crt", "ec.key", "expired on", 201 * day},
		{"ec.crt", "ec.key", "not valid until", -day},
		{"named.crt", "named.key", "fewer constraints", 0},
		{"server.crt", "server.key", "fewer constraints", 0},
		{"rsa.p7b", "rsa.key", "openssl pkcs7", 0},
		{"sub.p12", "sub.p12", "openssl pkcs12", 0},
		{"etcd.crt", "etcd.key", "three separate CAs", 0},
	} {
		if err := CheckCAs(newClusterWithCA(test.cert, test.key), now.Add(test.age)); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%s with %s: got %v, expected %q", test.cert, test.key, err, test.expected)
		}
	}

	s := testutil.Must(NewSecrets(newClusterWithCA("ec.crt", "ec.key"), now))
	for expected, c := range map[string]*cluster.Cluster{"another CA": newClusterWithCA("rsa.crt", "rsa.key"), "restore this setting": parseCluster("")} {
		if _, err := testutil.Must(ParseSecrets(testutil.Must(s.Marshal()))).Update(c, now); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}
