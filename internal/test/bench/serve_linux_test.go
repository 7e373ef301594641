//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubekiln/kubekiln/images/pxe"
	"github.com/kubekiln/kubekiln/internal/lib/retry"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
	"github.com/kubekiln/kubekiln/internal/test/netns"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const machineCount = 200

const nginxConfig = `daemon off;
user root root;
worker_processes auto;
pid nginx.pid;
events { worker_connections 1024; }
http {
  access_log off;
  sendfile on;
  tcp_nopush on;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server { listen 127.0.0.1:8081; root out/nodes/w0/pxe; }
}
`

// TestBenchServe fetches the boot files of all machines concurrently, over the loopback interface of a network
// namespace. Its ratio compares throughputs, so higher is better.
func TestBenchServe(t *testing.T) {
	kubekiln, dir, ns := filepath.Join(binaries.BuildCommands(t), "kubekiln"), t.TempDir(), netns.New(t)
	mac := func(i int) string { return fmt.Sprintf("52-54-00-00-01-%02x", i) }
	var text strings.Builder
	text.WriteString("name: bench\nkubernetes: 1.37.2\nnodes:\n  - {name: cp1, role: control-plane, address: 192.0.2.250/24}\n")
	for i := range machineCount {
		fmt.Fprintf(&text, "  - {name: w%d, role: worker, address: 192.0.2.%d/24, mac: %s}\n", i, i+2, mac(i))
	}
	file := testutil.WriteFile(t, filepath.Join(dir, "cluster.yaml"), text.String(), 0o600)
	binaries.Run(t, kubekiln, "image", file, "--artifacts", binaries.Dir(t), "--node", "w0", "--format", "pxe", "--checksums=false")

	serve := ns.Command(kubekiln, "serve", file, "--artifacts", binaries.Dir(t), "--interface", "lo")
	stop := startServer(t, ns, serve, "127.0.0.1:8080")
	startServer(t, ns, ns.Command(binaries.EnsureCondaExecutable(t, "nginx", "nginx", "1.31"), "-p", dir, "-e", "stderr", "-c", testutil.WriteFile(t, filepath.Join(dir, "nginx.conf"), nginxConfig, 0o600)), "127.0.0.1:8081")
	throughput := func(address string, directory func(machine int) string) func() float64 {
		return func() float64 {
			var group errgroup.Group
			sizes := make([]int64, machineCount)
			elapsed := MeasureMilliseconds(func() {
				for i := range machineCount {
					group.Go(func() (err error) {
						sizes[i], err = fetchBootFiles(t, ns, address, directory(i))
						return err
					})
				}
				testutil.NoError(t, group.Wait())
			})
			var total int64
			for _, size := range sizes {
				total += size
			}
			return float64(total) / elapsed / 1e6
		}
	}
	medians := MeasureMedians(t, 3, "GB/s",
		Candidate{"kubekiln serve", throughput("127.0.0.1:8080", func(i int) string { return "/" + mac(i) })},
		Candidate{"nginx", throughput("127.0.0.1:8081", func(int) string { return "" })})
	stop()
	Notef(t, "%d machines, no failure; peak memory %d MiB", machineCount, serve.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
	ReportRatio(t, medians[0]/medians[1])
}

// startServer starts a server and waits until it responds to HTTP.
func startServer(t *testing.T, ns *netns.Namespace, server *exec.Cmd, address string) (stop func()) {
	server.Stderr = t.Output()
	testutil.NoError(t, server.Start())
	stop = func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
	}
	t.Cleanup(stop)
	client := http.Client{Transport: &http.Transport{DialContext: ns.Dial, DisableKeepAlives: true}}
	policy := retry.Policy{Backoff: retry.Constant(50 * time.Millisecond), Timeout: time.Minute}
	testutil.NoError(t, policy.Do(t.Context(), func() error {
		response, err := client.Get("http://" + address)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}))
	return stop
}

// fetchBootFiles requests the files as iPXE does, on one connection, and returns the number of bytes received.
func fetchBootFiles(t *testing.T, ns *netns.Namespace, address, directory string) (total int64, err error) {
	conn, err := ns.Dial(t.Context(), "tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	buffered := bufio.NewReader(conn)
	for _, name := range append([]string{pxe.Script, pxe.Kernel}, pxe.ListInitrds()...) {
		fmt.Fprintf(conn, "GET %s/%s HTTP/1.1\r\nHost: %s\r\n\r\n", directory, name, address)
		response, err := http.ReadResponse(buffered, nil) //nolint:bodyclose // The body is read from the socket.
		if err != nil || response.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("get %s/%s: %v, %w", directory, name, response, err)
		}
		early, _ := buffered.Discard(buffered.Buffered())
		if err := discardBytes(conn, response.ContentLength-int64(early)); err != nil {
			return 0, fmt.Errorf("get %s/%s: %w", directory, name, err)
		}
		total += response.ContentLength
	}
	return total, nil
}

// discardBytes splices size bytes to /dev/null in the kernel, so that the clients leave the CPUs to the server.
func discardBytes(conn net.Conn, size int64) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	_, err = io.CopyN(null, conn, size)
	return err
}
