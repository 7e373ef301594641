package cluster

import (
	"strings"
	"testing"
)

func TestProblemsOmitSecrets(t *testing.T) {
	const secretManifest = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	path := createClusterDirectory(t, map[string]string{
		"alias.yaml": secretManifest + "stringData: {password: *hunter2}\n",
		"tag.yaml":   "apiVersion: v1\nkind: !!int hunter2\n",
	})
	for text, expected := range map[string]string{
		"registries: [{host: r.example.com, username: u, password: *hunter2}]":                         ":7:59: file: is not valid YAML",
		"registries: [{host: r.example.com, username: u, password: a,hunter2}]":                        ":7:61: registries[0]: ",
		"registries: [{host: r.example.com, username: u, password:hunter2}]":                           "space after",
		"registries: [{host: r.example.com, username: u, password: {env: hunter2!}}]":                  "environment variable",
		"registries: [{host: 'u:hunter2@r.example.com'}]":                                              "registry host",
		"registries: [{host: 'https://hunter2@r.example.com'}]":                                        "registries[0].host",
		"endpoint: https://u:hunter2" + strings.Repeat("x", 100) + "@api.example.com":                  "endpoint",
		"images: {repository: 'u:hunter2@r.example.com/k8s'}":                                          "repository",
		"images: {preload: 'https://example.com/a?sig=hunter2&name=a.tar'}":                            "cannot read",
		"machine: {files: [{path: /etc/a, source: 'https://u:hunter2@example.com/a'}]}":                "cannot read",
		"machine: {proxy: {http://u:hunter2@proxy.example.com}}":                                       "unknown key",
		"machine: {waitFor: 'https://example.com/?token=hunter2'}":                                     "waitFor",
		"addons: {manifests: 'u:hunter2@example.com/a.yaml'}":                                          "cannot read",
		"addons: {manifests: alias.yaml}":                                                              "not valid YAML",
		"addons: {manifests: tag.yaml}":                                                                "not valid YAML",
		"controlPlane: {apiServer: {tokenFile: 'hunter2,alice,1'}}":                                    "file's path",
		"machine: {cloudProvider: {name: external, config: " + strings.Repeat("hunter2/", 40) + "}}":   "file's path",
		"controlPlane: {apiServer: {args: {service-account-jwks-uri: 'https://u:hunter2@a.example'}}}": "command line",
		"controlPlane: {apiServer: {serviceAccountIssuer: 'https://u:hunter2@a.example'}}":             "command line",
	} {
		if _, err := Parse(path, []byte(minimalFile+text)); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\nerror is %v\nexpected %q and no secret", text, err, expected)
		}
	}
}
