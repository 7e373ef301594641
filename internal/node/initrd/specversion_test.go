package initrd

import "testing"

func TestRestoreSpecVersion(t *testing.T) {
	actual, err := restoreSpecVersion([]byte(`{"ignition":{"proxy":{},"version":"3.4.0"},"storage":{"files":[{"path":"/etc/3.4.0"}]}}`))
	if expected := `{"ignition":{"proxy":{},"version":"3.3.0"},"storage":{"files":[{"path":"/etc/3.4.0"}]}}`; string(actual) != expected {
		t.Errorf("got %s, %v; expected %s", actual, err, expected)
	}
	for _, other := range []string{"404 page not found", "null", `{"ignition":null}`} {
		if _, err := restoreSpecVersion([]byte(other)); err == nil {
			t.Errorf("%s was accepted as a config, expected an error", other)
		}
	}
}
