package userdata

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/cloudinit"
	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/ignition"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
	"github.com/kubekiln/kubekiln/machine"
)

func TestPayloadIsWithinLimitOrRejected(t *testing.T) {
	platforms := []cluster.Platform{cluster.PlatformAWS, cluster.PlatformOpenStack, cluster.PlatformHetzner, cluster.PlatformVMware}
	rapid.Check(t, func(t *rapid.T) {
		s := &cluster.Machine{Platform: rapid.SampledFrom(platforms).Draw(t, "platform")}
		limit := s.Platform.Spec().UserDataLimit
		content := make([]byte, rapid.IntRange(0, 10).Draw(t, "tenths")*limit/10)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		m := &machine.Machine{Files: []machine.File{{Path: "/etc/a", Content: append(content, make([]byte, limit/2)...)}}}

		assertPayload := func(p Payload, err error, parse func([]byte) (*machine.Machine, error)) {
			if e, ok := errors.AsType[*TooLargeError](err); ok {
				if e.Size <= limit || len(content) < limit/3 || !strings.Contains(e.Error(), "configURL") {
					t.Fatalf("%d random bytes: %v", len(content), err)
				}
				return
			}
			parsed, parseErr := parse(p.Data)
			if err != nil || parseErr != nil || !bytes.Equal(parsed.Files[0].Content, m.Files[0].Content) {
				t.Fatalf("the file differs after the round trip: %v, %v", err, parseErr)
			}
			if p.Size > limit || p.Size < len(p.Data) || !s.Platform.Spec().AcceptsBinary && !utf8.Valid(p.Data) {
				t.Fatalf("%s would reject a payload of %d bytes", s.Platform, len(p.Data))
			}
		}
		config, _ := ignition.Render(m)
		p, err := BuildIgnitionPayload(s, "a", config)
		assertPayload(p, err, ignition.Parse)
		seed, _ := cloudinit.Render(m)
		p, err = BuildCloudInitPayload(s, "a", "", seed.UserData)
		assertPayload(p, err, cloudinit.Parse)
	})
}

func TestPlatformWithoutRowRejectsUserData(t *testing.T) {
	_, err := BuildIgnitionPayload(&cluster.Machine{Platform: "unknown"}, "a", []byte("{}"))
	if _, ok := errors.AsType[*TooLargeError](err); !ok {
		t.Errorf("got %v, expected a TooLargeError", err)
	}
}

func TestLimitAppliesAfterBase64(t *testing.T) {
	for size, plain := range map[int]bool{49149: true, 49150: false} {
		p, err := BuildCloudInitPayload(&cluster.Machine{Platform: cluster.PlatformOpenStack}, "a", "", make([]byte, size))
		if err != nil || (len(p.Data) == size) != plain {
			t.Errorf("%d bytes: got %d bytes and error %v, expected uncompressed = %t", size, len(p.Data), err, plain)
		}
	}
}

func TestConfigURLProducesPointerAndUpload(t *testing.T) {
	s := &cluster.Machine{Platform: cluster.PlatformAzure, ConfigURL: "https://example.com/prod/?sig=1"}
	p, err := BuildCloudInitPayload(s, "cp1", "cp1", []byte("abc"))
	testutil.NoError(t, err)
	const name = "cp1-ba7816bf8f01cfea414140de5dae2223.yaml"
	_, err = cloudinit.Parse(p.Data)
	if e, ok := errors.AsType[*machine.RemoteConfigError](err); !ok || e.URL != "https://example.com/prod/"+name+"?sig=1" || p.Upload.Name != name {
		t.Errorf("got %v and an upload named %s, expected a pointer to %s", err, p.Upload.Name, name)
	}
	s.ConfigURL = "s3://bucket/prod"
	if _, err := BuildCloudInitPayload(s, "cp1", "cp1", nil); !errors.Is(err, ErrNeedsHTTP) {
		t.Errorf("got %v, expected ErrNeedsHTTP", err)
	}
}

func TestCheckDelivery(t *testing.T) {
	helper := []machine.Download{{Name: "kubekiln-node", Binaries: []machine.Binary{{Path: "/opt/bin/kubekiln-node"}}}}
	for _, s := range []cluster.Machine{{OS: cluster.OSKiln, Platform: cluster.PlatformAWS}, {OS: cluster.OSDebian, Platform: cluster.PlatformQEMU}} {
		if err := CheckDelivery(&s, helper); err != nil {
			t.Error(err)
		}
	}
	err := CheckDelivery(&cluster.Machine{OS: cluster.OSDebian, Platform: cluster.PlatformAWS}, helper)
	if err == nil || !strings.Contains(err.Error(), "no way to get kubekiln-node: set artifacts.mirror") {
		t.Errorf("got %v, expected an error about artifacts.mirror", err)
	}
}
