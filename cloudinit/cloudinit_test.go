package cloudinit

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/lib/gzip"
	"github.com/kubekiln/kubekiln/internal/test/sample"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func mustRender(t rapid.TB, m *machine.Machine) Seed {
	seed, err := Render(m)
	testutil.NoError(t, err)
	return seed
}

func assertRoundTrip(t rapid.TB, m *machine.Machine) {
	plain := mustRender(t, m).UserData
	for _, data := range [][]byte{plain, gzip.Compress(plain), Wrap(gzip.Compress(plain))} {
		parsed, err := Parse(data)
		if err != nil {
			t.Fatalf("%v in\n%s", err, plain)
		}
		if actual, expected := sample.FormatMachine(parsed), sample.FormatMachine(m); actual != expected {
			t.Fatalf("Parse returned\n%s\nexpected\n%s", actual, expected)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	assertRoundTrip(t, sample.NewMachine())
	rapid.Check(t, func(t *rapid.T) { assertRoundTrip(t, sample.NewMachineGenerator().Draw(t, "machine")) })
}

func TestUnitsStartLastAndWithoutBlocking(t *testing.T) {
	m := sample.NewMachine()
	m.Activate = [][]string{{"sysctl", "--system"}}
	const expected = "- [sysctl, --system]\n- [systemctl, start, --no-block, \"--\", bare.service, ssh.service, tick.timer]\n"
	if actual := mustRender(t, m).UserData; !bytes.HasSuffix(actual, []byte(expected)) {
		t.Errorf("got user data\n%s\nexpected the suffix\n%s", actual, expected)
	}
}

func TestMetaDataHasNodeHostnameAndUniqueInstanceID(t *testing.T) {
	named, role := mustRender(t, &machine.Machine{Hostname: "010"}), mustRender(t, &machine.Machine{})
	if !bytes.HasSuffix(named.MetaData, []byte("\nlocal-hostname: \"010\"\n")) {
		t.Errorf("got meta-data\n%s\nexpected a quoted local-hostname", named.MetaData)
	}
	if all := string(role.MetaData) + string(role.UserData); strings.Contains(all, "hostname") {
		t.Errorf("a role's seed sets a hostname, expected none:\n%s", all)
	}
	if bytes.HasPrefix(named.MetaData, role.MetaData) {
		t.Error("two different seeds have the same instance-id")
	}
}

func TestParseReturnsPointerURLAndHash(t *testing.T) {
	pointer, err := RenderPointer("https://example.com/a.yaml?sig=1&x='", "cp1", []byte("abc"))
	testutil.NoError(t, err)
	_, err = Parse(pointer)
	e, ok := errors.AsType[*machine.RemoteConfigError](err)
	if !ok || e.URL != "https://example.com/a.yaml?sig=1&x='" || !strings.HasPrefix(e.Hash, "sha256-ba7816bf8f01cfea") {
		t.Errorf("got %v, expected an error with the pointer's URL and hash", err)
	}
}

func TestParseRecognizesPointerWithOtherMessages(t *testing.T) {
	pointer := testutil.Must(RenderPointer("https://example.com/a.yaml", "", nil))
	_, err := Parse(bytes.Replace(pointer, []byte("checksum mismatch"), []byte("another message"), 1))
	if _, ok := errors.AsType[*machine.RemoteConfigError](err); !ok {
		t.Errorf("got %v, expected a RemoteConfigError", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(mustRender(f, sample.NewMachine()).UserData)
	f.Add([]byte(mimeHeader + "H4sI"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := Parse(data); (m == nil) == (err == nil) {
			t.Errorf("got machine %v and error %v, expected exactly one of them", m, err)
		}
	})
}

func BenchmarkRender(b *testing.B) {
	m := sample.NewMachine()
	for b.Loop() {
		mustRender(b, m)
	}
}
