package gitignore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kubekiln/kubekiln/internal/lib/command"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

const gitTimeout = time.Minute

func TestGitIgnoresTheFileAfterAnyExistingRules(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(dir, "none"))
	testutil.Must(command.Run(t.Context(), gitTimeout, []string{"git", "init", "-q", dir}))
	patterns := rapid.SampledFrom([]string{
		"*", "*/", "*.yaml", "/*.yaml", "**/*.yaml", "a.yaml", "/a.yaml", "a.yaml/", "a.yaml ", " a.yaml", "[!a].yaml", "[!b].yaml",
		"d", "d/", "/d/*", "d/a.yaml", "d/**", "#a", "# a.yaml", `/b\ \[1].yaml`, "b [1].yaml",
	})
	names := rapid.SampledFrom([]string{"a.yaml", "d/a.yaml", "#a", "!a", "b [1].yaml", "c "})
	path := filepath.Join(dir, FileName)
	rapid.Check(t, func(r *rapid.T) {
		lines := rapid.SliceOfN(patterns, 0, 4).Draw(r, "patterns")
		for i := range lines {
			lines[i] = rapid.SampledFrom([]string{"", "!"}).Draw(r, "prefix") + lines[i]
		}
		original := strings.Join(lines, rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(r, "separator"))
		testutil.NoError(r, os.WriteFile(path, []byte(original), 0o600))
		name := names.Draw(r, "name")
		var contents [2]string
		for i := range contents {
			testutil.NoError(r, IgnoreFiles(dir, name))
			contents[i] = testutil.ReadFile(r, path)
		}
		if !strings.HasPrefix(contents[0], original) || contents[0] != contents[1] {
			r.Fatalf("two calls changed %q to %q", original, contents)
		}
		if _, err := command.Run(t.Context(), gitTimeout, []string{"git", "-C", dir, "check-ignore", "-q", "./" + name}); err != nil {
			r.Fatalf("git does not ignore %q with %q: %v", name, contents[0], err)
		}
	})
}
