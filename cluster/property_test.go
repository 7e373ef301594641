package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

// marshalJSON returns JSON, which YAML reads as the same value.
func marshalJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestLayersMergeLikeMaps(t *testing.T) {
	labels := rapid.MapOf(rapid.StringMatching(`[a-d]`), rapid.StringMatching(`[0-9]{0,2}`))
	rapid.Check(t, func(r *rapid.T) {
		all, role, node := labels.Draw(r, "machine"), labels.Draw(r, "role"), labels.Draw(r, "node")
		c := mustParse(t, minimalFile+fmt.Sprintf("  - {name: w1, labels: %s}\nroles: {worker: {labels: %s}}\nmachine: {labels: %s}",
			marshalJSON(node), marshalJSON(role), marshalJSON(all)))
		expected := map[string]string{}
		actual := []map[string]string{c.Nodes[0].Labels, c.Roles[RoleWorker].Labels, c.Nodes[1].Labels}
		for i, layer := range []map[string]string{all, role, node} {
			if maps.Copy(expected, layer); !maps.Equal(actual[i], expected) {
				r.Fatalf("layer %d: got %v, expected %v", i, actual[i], expected)
			}
		}
	})
}

func TestLabelSyntaxAgreesWithKubernetes(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := rapid.StringMatching(`[aZ0._/-]{1,6}|[a-z]{62,65}`).Draw(r, "text")
		if actual, expected := checkQualifiedName(s) == nil, len(validation.IsQualifiedName(s)) == 0; actual != expected {
			r.Fatalf("as a key: got valid=%v, expected %v as in Kubernetes", actual, expected)
		}
		if actual, expected := isLabelSegment(s), len(validation.IsValidLabelValue(s)) == 0; actual != expected {
			r.Fatalf("as a value: got valid=%v, expected %v as in Kubernetes", actual, expected)
		}
	})
}

func TestAcceptedQuantitiesParseInKubernetes(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := rapid.StringMatching(`[0-9.]{1,3}[KkMmiEeB1]{0,2}`).Draw(r, "text")
		if _, err := resource.ParseQuantity(s); err != nil && checkQuantity(s) == nil {
			r.Fatal(err)
		}
	})
}

func TestUnescapedProxyPasswordRoundTrips(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		password := rapid.StringMatching(`[a1%$ "'\\@:/#?]{1,8}`).Draw(r, "password")
		text, err := checkProxy("http://me:" + password + "@proxy.example.com:3128")
		if err != nil {
			r.Fatal(err)
		}
		u, _ := url.Parse(text)
		actual, _ := u.User.Password()
		if decoded, _ := url.PathUnescape(password); actual != password && actual != decoded || u.Host != "proxy.example.com:3128" {
			r.Fatalf("%s has the unexpected password %q", text, actual)
		}
	})
}

// collectTextKeys returns, for every key under t that takes text, a function that nests a value under it.
func collectTextKeys(t reflect.Type) (nests []func(any) any) {
	for _, key := range ListKeys(t) {
		inner := key.Field.Type
		for inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		nest := func(value any) any { return map[string]any{key.Name: value} }
		switch {
		case key.format == "text" || key.Name == "roles" || inner == reflect.TypeFor[map[string]any]():
		case inner.Kind() == reflect.Map:
			nests = append(nests, func(v any) any { return nest(map[string]any{"pause": v}) },
				func(v any) any { return nest(map[string]any{v.(string): "1"}) })
		case inner.Kind() == reflect.Struct && len(ListKeys(inner)) > 0:
			for _, deeper := range collectTextKeys(inner) {
				nests = append(nests, func(v any) any { return nest(deeper(v)) })
			}
		default:
			nests = append(nests, nest)
		}
	}
	return nests
}

func TestEveryKeyRejectsLineBreaks(t *testing.T) {
	for _, nest := range collectTextKeys(reflect.TypeFor[Cluster]()) {
		for _, value := range []string{"a\nb", "a\rb", "a\x00b"} {
			text := marshalJSON(nest(value))
			actual := parseProblems(t, "c.yaml", text).Error()
			if !strings.Contains(actual, "line break") && !strings.Contains(actual, quoteRedacted(value)) {
				t.Errorf("%s: expected a line break error, got:\n%s", text, actual)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(generateClusterFile(2))
	for _, m := range invalidFileCases {
		f.Add(strings.Replace(editMinimalFile(m.text), "^", "", 1))
	}
	path := createClusterDirectory(f, map[string]string{"text": "a,b,c\n"})
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse(path, []byte(text))
		if err == nil {
			if len(c.ListNodesByRole(RoleControlPlane)) == 0 || !c.Network.Services[0].Contains(c.ServiceIP(10)) {
				t.Fatal("an incomplete cluster was accepted")
			}
			return
		}
		problems, _ := errors.AsType[Problems](err)
		if strings.Count(err.Error(), "\n") != len(problems)-1 || problems[0].Line < 1 || problems[0].Column < 1 {
			t.Fatalf("expected one problem with a position per line:\n%v", err)
		}
	})
}
