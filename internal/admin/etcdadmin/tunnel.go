// Package etcdadmin administers a cluster's etcd from the workstation, using only the Kubernetes API. The node proxy connects
// to kubekiln-node on each member, and needs no write to the API. The fallback is a port forward to a host-network pod,
// which connects to that host's loopback interface, where etcd listens.
package etcdadmin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/internal/admin/podexec"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/client/etcd"
	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/pki"
)

const (
	// podTimeout bounds the wait for a tunnel's pod, and callTimeout the wait for etcd's response.
	podTimeout  = time.Minute
	callTimeout = 15 * time.Second

	podPurpose = "etcd-tunnel"
)

var adminLeaf = pki.Leaf{Name: "etcd/admin", CA: pki.EtcdCA, CommonName: etcd.AdminCommonName, Client: true}

// Cluster is the etcd of a running cluster. It must be closed.
type Cluster struct {
	api             *kube.Client
	tlsConfig       *tls.Config
	image           string
	configuredNames []string
	// projectDir is the directory of the cluster file.
	projectDir string

	// Close cancels closeContext and waits for workers, which may be creating pods.
	closeContext context.Context
	cancel       context.CancelFunc
	workers      sync.WaitGroup

	mu      sync.Mutex
	tunnels map[string]func() (etcd.Client, error)
	pods    []string
}

// Open returns a Cluster that connects to the etcd of p through api.
func Open(p *project.Project, api *kube.Client) (*Cluster, error) {
	c := &Cluster{api: api, projectDir: p.Cluster.Dir, image: p.Release.Image("pause"), tunnels: map[string]func() (etcd.Client, error){}}
	for _, n := range p.Cluster.ListEtcdMembers() {
		c.configuredNames = append(c.configuredNames, n.Name)
	}
	if len(c.configuredNames) == 0 {
		return nil, errors.New("this cluster's etcd is external: use etcdctl at its endpoints")
	}
	pair, err := p.Secrets.Issue("", adminLeaf)
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return nil, fmt.Errorf("load the etcd client certificate: %w", err)
	}
	c.tlsConfig = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{cert}}
	c.tlsConfig.RootCAs.AppendCertsFromPEM(p.Secrets.CA(pki.EtcdCA).Cert)
	c.closeContext, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close deletes the tunnels' pods, also after an interrupt.
func (c *Cluster) Close() error {
	c.cancel()
	c.workers.Wait()
	if len(c.pods) > 0 {
		// Deleting terminated pods is best effort, since the next command deletes them too.
		terminated, _ := c.api.Pods(metav1.NamespaceSystem).WithLabels(podexec.PurposeLabel + "=" + podPurpose).
			WithFields("status.phase=Failed").List(context.Background())
		for _, pod := range terminated {
			_ = c.api.Pods(metav1.NamespaceSystem).Delete(context.Background(), pod.Name)
		}
	}
	var errs []error
	for _, name := range c.pods {
		if err := c.api.Pods(metav1.NamespaceSystem).Delete(context.Background(), name); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("delete the pod %s/%s: %w", metav1.NamespaceSystem, name, err))
		}
	}
	c.pods = nil
	return errors.Join(errs...)
}

// Connect returns a client of the member on a node. The result, including an error, is cached until Close.
func (c *Cluster) Connect(ctx context.Context, node string) (etcd.Client, error) {
	c.mu.Lock()
	if c.tunnels[node] == nil {
		c.tunnels[node] = sync.OnceValues(func() (etcd.Client, error) { return c.openTunnel(ctx, node) })
	}
	tunnel := c.tunnels[node]
	c.mu.Unlock()
	return tunnel()
}

func (c *Cluster) openTunnel(ctx context.Context, name string) (etcd.Client, error) {
	client, proxyErr := c.connectThroughNodeProxy(ctx, name)
	if proxyErr == nil || ctx.Err() != nil {
		return client, proxyErr
	}
	// kubekiln-node may be stopped, or of a release that accepts no proxied connection.
	client, podErr := c.connectThroughPod(ctx, name)
	if podErr != nil {
		return client, fmt.Errorf("through the node proxy: %w; through a pod: %w", proxyErr, podErr)
	}
	return client, nil
}

func (c *Cluster) connectThroughPod(ctx context.Context, name string) (etcd.Client, error) {
	node, err := c.api.Nodes().Get(ctx, name)
	if err != nil {
		return etcd.Client{}, err
	}
	// A node without a pod network is not Ready, but runs this pod. A node with an unresponsive kubelet does not.
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown {
			return etcd.Client{}, errors.New("its kubelet is unresponsive")
		}
	}
	pod := podexec.New(node, podPurpose, c.image)
	// A kubelet under disk or memory pressure, when a snapshot is most needed, admits only critical pods.
	pod.Spec.PriorityClassName = "system-node-critical"
	// The pod must be recorded for Close even if ctx is canceled during the request.
	pod, err = c.api.Pods(metav1.NamespaceSystem).Create(context.WithoutCancel(ctx), pod)
	if err != nil {
		return etcd.Client{}, fmt.Errorf("create the etcd tunnel pod: %w", err)
	}
	c.mu.Lock()
	c.pods = append(c.pods, pod.Name)
	c.mu.Unlock()

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialPortForward(ctx, c.api, pod.Name, config.EtcdClientPort)
	}
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	err = retry.Policy{Backoff: retry.Constant(250 * time.Millisecond)}.Do(ctx, func() error {
		conn, err := dial(ctx, "", "")
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		return etcd.Client{}, err
	}
	return etcd.Client{
		URL:  etcd.FormatURL(netip.MustParseAddr("127.0.0.1"), config.EtcdClientPort),
		HTTP: &http.Client{Transport: &http.Transport{DialContext: dial, TLSClientConfig: c.tlsConfig, TLSHandshakeTimeout: callTimeout}},
	}, nil
}
