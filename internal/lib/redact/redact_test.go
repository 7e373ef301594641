package redact

import (
	"net/url"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func TestFileContent(t *testing.T) {
	for text, expected := range map[string]string{
		`"http://me:p@ss@proxy:3128/a@b"`:                         `"http://(hidden)@proxy:3128/a@b"`,
		"get https://example.com/a?sig=abc&se=1 now":              "get https://example.com/a?(hidden) now",
		"https://example.com/a me@example.com why?":               "https://example.com/a me@example.com why?",
		"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END":           "-----BEGIN EC PRIVATE KEY-----(hidden)-----END",
		"DB_PASSWORD='a b'\nUSER=me\n":                            "DB_PASSWORD=(hidden)\nUSER=me\n",
		`{"clientSecret": "a"}`:                                   `{"clientSecret": (hidden)`,
		"automountServiceAccountToken: false\nsecret:\n  name: a": "automountServiceAccountToken: false\nsecret:\n  name: a",
	} {
		if actual := FileContent(text); actual != expected {
			t.Errorf("FileContent(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestURLsHidesAnyUserinfoAndQuery(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		secret := rapid.StringMatching(`[a1%$'@:/#?&=;,()]{0,6}`).Draw(r, "prefix") + "hunter2"
		u := url.URL{Scheme: "https", User: url.UserPassword(secret, secret), Host: "example.com", Path: "/it's", RawQuery: secret}
		if actual := URLs("get " + u.String() + " failed"); strings.Contains(actual, "hunter2") || !strings.Contains(actual, "@example.com/it") {
			r.Fatalf("URLs(%q) = %q", u.String(), actual)
		}
	})
}

func TestYAMLErrorOmitsTheDocument(t *testing.T) {
	for _, document := range []string{
		"a: *hunter2", "a: &hunter2 [*hunter2]", "a: !!int hunter2", "count: hunter2", "a: {hunter2: 1, hunter2: 2}", "a: {[hunter2]: 1}",
	} {
		var value struct {
			A     any
			Count int
		}
		err := yaml.Unmarshal([]byte(document), &value)
		if err == nil || !strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("%s: the parser's error is %v, expected one that quotes the document", document, err)
		}
		if actual := YAMLError(err).Error(); strings.Contains(actual, "hunter2") || !strings.HasPrefix(actual, "yaml: ") {
			t.Errorf("%s: error is %s", document, actual)
		}
	}
}
