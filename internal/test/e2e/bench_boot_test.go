//go:build bench && e2e

package e2e

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubekiln/kubekiln/internal/provision/localcluster"
	"github.com/kubekiln/kubekiln/internal/test/bench"
	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

const benchImage = "registry.test/busybox:lab"

// clusterMetrics contains the measurements of one cluster: seconds from power-on to a running pod, and MiB in use when idle.
type clusterMetrics struct{ bootSeconds, joinSeconds, controlPlaneMemory, workerMemory float64 }

// metricsByTool caches the runs of kubekiln and of kubeadm, which the three rows share.
var metricsByTool map[string][]clusterMetrics

func TestBenchBoot(t *testing.T) {
	bench.ReportRatio(t, compareMetrics(t, "s", func(l clusterMetrics) float64 { return l.bootSeconds }))
}

func TestBenchJoin(t *testing.T) {
	bench.ReportRatio(t, compareMetrics(t, "s", func(l clusterMetrics) float64 { return l.joinSeconds }))
}

func TestBenchMemory(t *testing.T) {
	bench.ReportRatio(t, max(
		compareMetrics(t, "MiB on the control plane", func(l clusterMetrics) float64 { return l.controlPlaneMemory }),
		compareMetrics(t, "MiB on the worker", func(l clusterMetrics) float64 { return l.workerMemory })))
}

func compareMetrics(t *testing.T, unit string, getMetric func(clusterMetrics) float64) float64 {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("ROUNDS"), "3"))
	if err != nil {
		t.Fatal(err)
	}
	tools := []string{"kubekiln", "kubeadm"}
	if metricsByTool == nil {
		metricsByTool = map[string][]clusterMetrics{}
		for _, tool := range slices.Repeat(tools, rounds) {
			if !t.Run(tool, func(t *testing.T) { metricsByTool[tool] = append(metricsByTool[tool], measureCluster(t, tool)) }) {
				break
			}
		}
	}
	if len(metricsByTool[tools[1]]) < rounds {
		t.Fatal("a cluster failed to start")
	}
	var contenders []bench.Candidate
	for _, tool := range tools {
		next := 0
		contenders = append(contenders, bench.Candidate{Name: tool, Measure: func() float64 {
			next++
			return getMetric(metricsByTool[tool][next-1])
		}})
	}
	medians := bench.MeasureMedians(t, rounds, unit, contenders...)
	return medians[0] / medians[1]
}

// measureCluster boots a control plane and then a worker, on the same kind of VM whatever the tool.
func measureCluster(t *testing.T, tool string) (l clusterMetrics) {
	c := newCluster(t, `
name: bench
kubernetes: 1.37.2
controlPlane: {schedulable: true, timeout: 10m}
images: {preload: [`+binaries.Dir(t)+`/busybox.tar]}
nodes:
  - {name: cp1, role: control-plane, address: 192.0.2.11, mac: 52:54:00:12:34:11}
  - {name: w1, address: 192.0.2.21, mac: 52:54:00:12:34:21}
`, withTwoCPUs)
	measureTimeToPod := func(name, verb, pods string, count int) float64 {
		if tool == "kubeadm" {
			bootKubeadm(c, name, verb, pods)
		} else {
			c.Boot(name)
		}
		return bench.MeasureMilliseconds(func() {
			nodes := slices.DeleteFunc(c.WaitReady(count), func(n *corev1.Node) bool { return n.Name != name })
			c.waitWithTimeout("a pod on "+name, func(ctx context.Context) error {
				_, err := localcluster.RunPods(ctx, c.API(), "registry.k8s.io/pause:3.10.2", nodes, localcluster.IgnoreStatus)
				return err
			})
		}) / 1000
	}
	waitUntilIdle := func() {
		c.RunKubectl("wait", "--namespace=kube-system", "--for=condition=Ready", "--timeout=10m", "pods", "--all")
		time.Sleep(15 * time.Second)
	}
	l.bootSeconds = measureTimeToPod("cp1", "init", "10.244.0.0/24", 1)
	waitUntilIdle()
	l.joinSeconds = measureTimeToPod("w1", "join", "10.244.1.0/24", 2)
	waitUntilIdle()
	l.controlPlaneMemory, l.workerMemory = measureUsedMemory(c, "cp1"), measureUsedMemory(c, "w1")
	return l
}

// measureUsedMemory returns the MiB that the node's kernel could not allocate to a new workload.
func measureUsedMemory(c *testCluster, node string) float64 {
	pod := "memory-" + node
	c.RunKubectl("run", pod, "--image", benchImage, "--restart=Never", "--overrides", `{"spec":{"nodeName":"`+node+`"}}`, "--", "cat", "/proc/meminfo")
	c.RunKubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m", "pod/"+pod)
	info := c.RunKubectl("logs", pod)
	parseKiB := func(name string) float64 {
		value, err := strconv.ParseFloat(regexp.MustCompile(name + `:\s+(\d+)`).FindStringSubmatch(info)[1], 64)
		c.Must(err)
		return value
	}
	used := (parseKiB("MemTotal") - parseKiB("MemAvailable")) / 1024
	c.Logf("%s uses %.0f MiB: %.0f in processes, %.0f in tmpfs, %.0f in the kernel's slabs", node, used,
		parseKiB("AnonPages")/1024, parseKiB("Shmem")/1024, parseKiB("SUnreclaim")/1024)
	return used
}
