//go:build lab && linux

package addons

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/client/kube"
	"github.com/kubekiln/kubekiln/internal/node/host"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
	"github.com/kubekiln/kubekiln/internal/test/kubetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func renderConfigMap(name, value, metadata string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, %s}\ndata: {key: %s}\n", name, metadata, value)
}

func renderTokenSecret(id string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata: {name: bootstrap-token-%s, namespace: kube-system, labels: {%s: worker}}
stringData: {token-id: %[1]s, token-secret: "0123456789abcdef"}
`, id, config.TokenLabel)
}

const widgets = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: early, namespace: shop}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

type fixture struct {
	*kubetest.API
	t *testing.T
}

func (f fixture) applyManifests(ctx context.Context, controlPlane config.ControlPlane, files map[string]string) error {
	dir := host.Root(f.t.TempDir())
	for name, text := range files {
		if err := dir.WriteText(name, text); err != nil {
			return err
		}
	}
	return Run(ctx, f.Client, string(dir), &controlPlane)
}

func (f fixture) checkConfigMapValue(name, expected string) error {
	actual, err := f.ConfigMaps("default").Get(f.t.Context(), name)
	if err == nil && actual.Data["key"] != expected {
		return fmt.Errorf("ConfigMap %s has the value %q, expected %q", name, actual.Data["key"], expected)
	}
	return err
}

func (f fixture) expectTokens(expected string) {
	f.t.Helper()
	secrets, err := f.Secrets("kube-system").List(f.t.Context())
	testutil.NoError(f.t, err)
	var ids []string
	for _, secret := range secrets {
		ids = append(ids, string(secret.Data["token-id"]))
	}
	if actual := strings.Join(ids, " "); actual != expected {
		f.t.Fatalf("the cluster has the tokens %q, expected %q", actual, expected)
	}
}

func TestRun(t *testing.T) {
	api := kubetest.Start(t)
	for _, c := range []struct {
		name string
		test func(fixture)
	}{
		{"order", testOrder}, {"invalid manifests", testInvalidManifests}, {"remote", testRemote},
		{"overload", testOverload}, {"generations", testGenerations},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(fixture{api, t}) })
	}
}

func testOrder(f fixture) {
	ctx := f.t.Context()
	files := map[string]string{
		"10.yaml": widgets + renderConfigMap("twice", "first", "") +
			renderConfigMap("once", "initial", "annotations: {"+config.CreateOnlyAnnotation+": 'true'}"),
		"20.json": `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}`,
		"30.yaml": renderConfigMap("twice", "second", "") + renderConfigMap("managed", "initial", ""),
	}
	testutil.NoError(f.t, f.applyManifests(ctx, config.ControlPlane{}, files))
	_, err := kube.For[kube.Object](f.Client, "example.com/v1", "shop", "widgets").Get(ctx, "early")
	testutil.NoError(f.t, errors.Join(err, f.checkConfigMapValue("twice", "second")))

	before, err := f.ConfigMaps("default").Get(ctx, "twice")
	testutil.NoError(f.t, err)
	for _, name := range []string{"once", "managed"} {
		_, err := f.ConfigMaps("default").Merge(ctx, name, map[string]map[string]string{"data": {"key": "edited"}})
		testutil.NoError(f.t, err)
	}
	testutil.NoError(f.t, f.applyManifests(ctx, config.ControlPlane{}, files))
	after, err := f.ConfigMaps("default").Get(ctx, "twice")
	testutil.NoError(f.t, errors.Join(err, f.checkConfigMapValue("once", "edited"), f.checkConfigMapValue("managed", "initial")))
	if after.ResourceVersion != before.ResourceVersion {
		f.t.Error("a second run changed an object")
	}
}

func testInvalidManifests(f fixture) {
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error)
	go func() {
		done <- f.applyManifests(ctx, config.ControlPlane{}, map[string]string{
			"10.yaml": "a: [",
			"20.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: bad}\nstringData: {pin: 424242}\n" + renderConfigMap("beside", "valid", ""),
			"30.yaml": renderConfigMap("after", "valid", ""),
		})
	}()
	f.WaitUntil("the valid objects", func() error {
		return errors.Join(f.checkConfigMapValue("beside", "valid"), f.checkConfigMapValue("after", "valid"))
	})
	cancel()
	if err := <-done; err == nil || !strings.Contains(err.Error(), "20.yaml: apply Secret bad") || strings.Contains(err.Error(), "424242") {
		f.t.Errorf("got %v, expected an error that names the Secret and omits its value", err)
	}
}

func testRemote(f fixture) {
	manifest := renderConfigMap("remote", "upstream", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// Until the later file is applied, the download is corrupt.
		if f.checkConfigMapValue("local", "valid") != nil {
			fmt.Fprint(w, renderConfigMap("corrupt", "x", ""))
		}
		fmt.Fprint(w, manifest)
	}))
	defer server.Close()
	remote := config.RemoteManifest{
		Name: "10", URL: server.URL, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(manifest))),
		Patches: []config.Patch{{Kind: "ConfigMap", Name: "remote", Merge: []byte(`{"data": {"key": "patched"}}`)}},
	}
	testutil.NoError(f.t, f.applyManifests(f.t.Context(), config.ControlPlane{Remote: []config.RemoteManifest{remote}},
		map[string]string{"20": renderConfigMap("local", "valid", "")}))
	testutil.NoError(f.t, f.checkConfigMapValue("remote", "patched"))
	if f.checkConfigMapValue("corrupt", "x") == nil {
		f.t.Error("a corrupt download was applied")
	}
}

// testOverload simulates a server on which every write that overlaps another one times out.
func testOverload(f fixture) {
	var started, inFlight atomic.Int32
	client := f.Intercept(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPatch {
			sequence, overlaps := started.Add(1), inFlight.Add(1) > 1
			defer inFlight.Add(-1)
			time.Sleep(100 * time.Millisecond)
			if overlaps || started.Load() != sequence {
				return &http.Response{StatusCode: http.StatusGatewayTimeout, Body: http.NoBody}, nil
			}
		}
		return next.RoundTrip(request)
	})
	const objectCount = 12
	var manifest strings.Builder
	for i := range objectCount {
		manifest.WriteString(renderConfigMap(fmt.Sprint("overload", i), "x", ""))
	}
	dir := host.Root(f.t.TempDir())
	testutil.NoError(f.t, dir.WriteText("10.yaml", manifest.String()))
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	testutil.NoError(f.t, Run(ctx, client, string(dir), &config.ControlPlane{}))
	if writes := started.Load(); writes > objectCount+parallelRequests {
		f.t.Errorf("%d objects took %d writes, expected one failed batch at most", objectCount, writes)
	}
}

func testGenerations(f fixture) {
	applyGeneration := func(generation int, manifest string) error {
		return f.applyManifests(f.t.Context(), config.ControlPlane{Generation: generation}, map[string]string{"10.yaml": manifest})
	}
	unmanagedToken := strings.Replace(renderTokenSecret("custom"), config.TokenLabel, "unmanaged", 1)
	testutil.NoError(f.t, applyGeneration(1, renderTokenSecret("aaaaaa")+renderTokenSecret("gpugpu")+unmanagedToken))
	testutil.NoError(f.t, applyGeneration(2, renderTokenSecret("bbbbbb")+renderTokenSecret("gpugpu")))
	f.expectTokens("bbbbbb custom gpugpu")
	testutil.NoError(f.t, applyGeneration(1, renderTokenSecret("aaaaaa")+renderTokenSecret("gpugpu")+renderConfigMap("stale", "x", "")))
	f.expectTokens("bbbbbb custom gpugpu")
	if f.checkConfigMapValue("stale", "x") == nil {
		f.t.Error("an old machine applied its objects")
	}
	for generation := 10; generation < 40; generation += 3 {
		var machines sync.WaitGroup
		failures := make([]error, 3)
		for i := range failures {
			machines.Go(func() {
				failures[i] = applyGeneration(generation+i, renderTokenSecret(fmt.Sprint("race", generation+i)))
			})
		}
		machines.Wait()
		testutil.NoError(f.t, errors.Join(failures...))
		f.expectTokens(fmt.Sprint("custom race", generation+2))
	}
}
