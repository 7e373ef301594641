// Package registry accesses container images in registries, using the cluster file's mirrors, credentials and CAs.
package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/kubekiln/kubekiln/cluster"
)

// SaveImage pulls an image for one architecture into a Docker archive.
func SaveImage(ctx context.Context, registries []cluster.Registry, reference, arch, file string) error {
	err := TryEndpoints(ctx, registries, reference, func(ref name.Reference, options ...remote.Option) error {
		image, err := remote.Image(ref, append(options, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))...)
		if err != nil {
			return err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return err
		}
		if config.Architecture != arch {
			return fmt.Errorf("the image is for %s, not %s", config.Architecture, arch)
		}
		return tarball.WriteToFile(file, ref, image)
	})
	if err != nil {
		return fmt.Errorf("pull %s: %w", reference, err)
	}
	return nil
}

// TryEndpoints calls operation for the image at each mirror of its registry, and then at the registry, until a call succeeds.
func TryEndpoints(ctx context.Context, registries []cluster.Registry, reference string, operation func(name.Reference, ...remote.Option) error) error {
	endpoints, err := ListEndpoints(ctx, registries, reference)
	if err != nil {
		return err
	}
	var failures []error
	for _, endpoint := range endpoints {
		err := operation(endpoint.Reference, endpoint.Options...)
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// Endpoint is an image's reference at one registry, with that registry's credentials and CAs.
type Endpoint struct {
	Reference name.Reference
	Options   []remote.Option
}

// ListEndpoints returns the endpoints that nodes try for reference, in order: each mirror of its registry, and then the registry.
func ListEndpoints(ctx context.Context, registries []cluster.Registry, reference string) ([]Endpoint, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, err
	}
	origin := findRegistrySettings(registries, ref)
	var endpoints []Endpoint
	for _, mirror := range origin.Mirrors {
		mirrored, err := rewriteForMirror(ref, mirror)
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, Endpoint{Reference: mirrored})
	}
	endpoints = append(endpoints, Endpoint{Reference: ref})
	for i, endpoint := range endpoints {
		if endpoints[i].Options, err = buildRemoteOptions(ctx, findRegistrySettings(registries, endpoint.Reference), origin.CA.Data); err != nil {
			return nil, err
		}
	}
	return endpoints, nil
}

func findRegistrySettings(registries []cluster.Registry, ref name.Reference) cluster.Registry {
	for _, r := range registries {
		if host, err := name.NewRegistry(r.Host); err == nil && host.RegistryStr() == ref.Context().RegistryStr() {
			return r
		}
	}
	return cluster.Registry{}
}

// buildRemoteOptions returns client options with the credentials of host only. A mirror is also trusted through originCA.
func buildRemoteOptions(ctx context.Context, host cluster.Registry, originCA []byte) ([]remote.Option, error) {
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if host.Username != "" {
		auth = remote.WithAuth(&authn.Basic{Username: host.Username, Password: string(host.Password)})
	}
	remoteOptions := []remote.Option{remote.WithContext(ctx), auth}
	if len(host.CA.Data)+len(originCA) == 0 {
		return remoteOptions, nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(host.CA.Data)
	roots.AppendCertsFromPEM(originCA)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return append(remoteOptions, remote.WithTransport(transport)), nil
}

// rewriteForMirror returns the reference of ref at mirror. The mirror URL's path after /v2 is a prefix of the repository name.
func rewriteForMirror(ref name.Reference, mirror string) (name.Reference, error) {
	u, err := url.Parse(mirror)
	if err != nil {
		return nil, err
	}
	var nameOptions []name.Option
	if u.Scheme == "http" {
		nameOptions = append(nameOptions, name.Insecure)
	}
	repository, err := name.NewRepository(path.Join(u.Host, strings.TrimPrefix(u.Path, "/v2"), ref.Context().RepositoryStr()), nameOptions...)
	if err != nil {
		return nil, err
	}
	if _, pinned := ref.(name.Digest); pinned {
		return repository.Digest(ref.Identifier()), nil
	}
	return repository.Tag(ref.Identifier()), nil
}
