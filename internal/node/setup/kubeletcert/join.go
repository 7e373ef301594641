// Package kubeletcert obtains the kubelet's client certificate before the kubelet starts. A kubelet can do that itself, but
// its watches fail in the meantime, and their backoff then adds up to 30 seconds.
package kubeletcert

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/client/kubeobject"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/node/host/await"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/machine"
)

// pairFile is what config.KubeletClientCert links to, until the kubelet renews it.
const pairFile = "kubelet-client-joined.pem"

// Run returns once the API is ready and accepts the node's certificate. If the node has none, or the API rejects it,
// Run requests a new one with the machine's bootstrap credential.
func Run(ctx context.Context, root host.Root) error {
	name, err := root.NodeName()
	if err != nil {
		return err
	}
	if kubeletClient, err := kube.Open(root.Path(config.KubeletKubeconfig)); err == nil {
		if rejected, err := waitForAuthentication(ctx, kubeletClient); !rejected {
			return err
		}
	}
	client, err := kube.Open(root.Path(config.BootstrapKubeconfig))
	if err != nil {
		return err
	}
	pair, err := requestCertificate(ctx, client, name)
	if err != nil {
		return err
	}
	if err := storeKeyPair(root, pair); err != nil {
		return fmt.Errorf("store the kubelet's certificate: %w", err)
	}
	console.Printf(console.KubeletCertificateStored, "stored the client certificate of node %s", name)
	return nil
}

func waitForAuthentication(ctx context.Context, kubeletClient *kube.Client) (rejected bool, err error) {
	err = await.Until(ctx, "the API at "+kubeletClient.Server(), func() error {
		err := kubeletClient.CheckReady(ctx)
		if rejected = apierrors.IsUnauthorized(err); rejected {
			return nil
		}
		return err
	})
	return rejected, err
}

// deniedRetryDelay is the minimum delay before a denied request is replaced. The cause of the denial may have been
// removed.
const deniedRetryDelay = time.Minute

// requestCertificate returns the certificate and key in one PEM file. At most one request is pending, under a name generated
// by the client, so that a retry after a lost response creates no duplicate.
func requestCertificate(ctx context.Context, client *kube.Client, name string) ([]byte, error) {
	request, key, err := kubeobject.NewNodeCSR(name)
	if err != nil {
		return nil, err
	}
	var sent *kube.CSR
	var resendAt time.Time
	startRequest := func() {
		request.Name, sent = request.GenerateName+strings.ToLower(rand.Text()[:12]), nil
		resendAt = time.Now().Add(wait.Jitter(deniedRetryDelay, 1))
	}
	startRequest()
	err = await.Until(ctx, "a certificate from "+client.Server(), func() (err error) {
		var response *kube.CSR
		if sent == nil {
			response, err = client.CSRs().Create(ctx, request)
		}
		if sent != nil || apierrors.IsAlreadyExists(err) {
			response, err = client.CSRs().Get(ctx, request.Name)
		}
		switch {
		case apierrors.IsUnauthorized(err):
			return errors.New("the API rejected this machine's bootstrap credential; if its token was rotated or has expired, build its user data again")
		case apierrors.IsNotFound(err):
			startRequest()
			return err
		case err != nil:
			return err
		}
		if sent = response; len(sent.Status.Certificate) > 0 {
			return nil
		}
		if isRejected(sent) && time.Now().After(resendAt) {
			startRequest()
		}
		return fmt.Errorf("%s %s", name, kubeobject.DescribeCSRState(response))
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(sent.Status.Certificate, key), nil
}

func isRejected(request *kube.CSR) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type != certificatesv1.CertificateApproved
	})
}

// storeKeyPair uses the file layout of the kubelet, which replaces the symbolic link when it renews the certificate.
func storeKeyPair(root host.Root, pair []byte) error {
	err := root.Write(machine.File{Path: path.Join(path.Dir(config.KubeletClientCert), pairFile), Content: pair, Mode: 0o600})
	if err != nil {
		return err
	}
	link := root.Path(config.KubeletClientCert)
	if err := os.RemoveAll(link); err != nil {
		return err
	}
	return os.Symlink(pairFile, link)
}
