//go:build lab && linux

package readiness

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/pki"
)

func TestWaitReportsNodeStateChanges(t *testing.T) {
	api := kubetest.Start(t)
	registerNode := func(name string, status corev1.ConditionStatus) {
		_, err := api.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, Message: "no\nnetwork"}},
		}})
		testutil.NoError(t, err)
	}
	named := []cluster.Node{{Name: "cp1"}, {Name: "w1"}, {Name: "w2"}, {Name: "w3"}}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	output, input := io.Pipe()
	go func() { input.CloseWithError(Wait(ctx, api.Client, named, progress.New(input))) }()
	lines := bufio.NewScanner(output)
	expectLine := func(expected string) {
		t.Helper()
		for lines.Text() != expected {
			if !lines.Scan() {
				t.Fatalf("the output ended with %v, expected the line %q", lines.Err(), expected)
			}
		}
	}
	registerNode("cp1", corev1.ConditionTrue)
	expectLine("cp1: Ready")
	registerNode("w1", corev1.ConditionFalse)
	expectLine("w1: registered, not Ready: no network")
	kubetest.SubmitCSR(t, api.NewClient(pki.Kubeconfig{Pair: api.IssueCertificate(pki.JoinUserPrefix+"w2", "system:masters")}), "w2")
	expectLine("w2: is waiting for a control plane to approve its certificate")
	cancel()
	expected := "\n  w1: registered, not Ready: no network\n  w2: is waiting for a control plane to approve its certificate\n  w3: " + stateUnknown
	if lines.Scan() || lines.Err() == nil || !strings.HasSuffix(lines.Err().Error(), ":"+expected) {
		t.Errorf("got %q, %v; expected an error that ends with %q", lines.Text(), lines.Err(), expected)
	}

	if err := Wait(t.Context(), api.Client, named[:1], nil); err != nil {
		t.Errorf("with every named node Ready: %v", err)
	}
}
