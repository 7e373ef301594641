package ignition

import (
	"errors"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_3"
	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/test/sample"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func assertRoundTrip(t rapid.TB, m *machine.Machine) {
	config, err := Render(m)
	testutil.NoError(t, err)
	wrapped, err := Wrap(gzip.Compress(config))
	testutil.NoError(t, err)
	for _, data := range [][]byte{config, wrapped} {
		if _, report, err := v3_3.Parse(data); err != nil {
			t.Fatalf("Ignition rejects the config: %v: %s", err, report)
		}
		parsed, err := Parse(data)
		testutil.NoError(t, err)
		if actual, expected := sample.FormatMachine(parsed), sample.FormatMachine(m); actual != expected {
			t.Fatalf("Parse returned\n%s\nexpected\n%s", actual, expected)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	assertRoundTrip(t, sample.NewMachine())
	rapid.Check(t, func(t *rapid.T) { assertRoundTrip(t, sample.NewMachineGenerator().Draw(t, "machine")) })
}

func TestRenderRejectsInvalidConfig(t *testing.T) {
	for expected, m := range map[string]*machine.Machine{
		"path not absolute":       {Files: []machine.File{{Path: "etc/a"}}},
		"duplicate entry":         {Files: []machine.File{{Path: "/etc/a"}, {Path: "/etc/a"}}},
		"core's keys":             {Users: []machine.User{{Name: "core", SSHKeys: []string{"a", "a"}}}},
		"invalid systemd unit":    {Units: []machine.Unit{{Name: "a.conf"}}},
		"invalid unit content":    {Units: []machine.Unit{{Name: "a.service", Content: "[Service"}}},
		"conflicts with systemd ": {Files: []machine.File{{Path: "/etc/systemd/system/a.service"}}, Units: []machine.Unit{{Name: "a.service", Content: "[Unit]\n"}}},
	} {
		if _, err := Render(m); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestParseReturnsPointerURLAndHash(t *testing.T) {
	pointer, err := RenderPointer("s3://bucket/a.ign", []byte("abc"))
	testutil.NoError(t, err)
	_, err = Parse(pointer)
	e, ok := errors.AsType[*machine.RemoteConfigError](err)
	if !ok || e.URL != "s3://bucket/a.ign" || !strings.HasPrefix(e.Hash, "sha512-ddaf35a193617aba") {
		t.Errorf("got %v, expected an error with the pointer's URL and hash", err)
	}
	if _, err := RenderPointer("ftp://host/a.ign", nil); err == nil {
		t.Error("got no error for a URL scheme that Ignition does not support")
	}
}

func FuzzParse(f *testing.F) {
	config, _ := Render(sample.NewMachine())
	f.Add(config)
	f.Add([]byte("{}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := Parse(data); (m == nil) == (err == nil) {
			t.Errorf("got machine %v and error %v, expected exactly one of them", m, err)
		}
	})
}

func BenchmarkRender(b *testing.B) {
	m := sample.NewMachine()
	for b.Loop() {
		if _, err := Render(m); err != nil {
			b.Fatal(err)
		}
	}
}
