//go:build linux

package debian

import (
	"testing"

	"github.com/kubekiln/kubekiln/internal/test/binaries"
)

// repositoryScript takes the root filesystem, the output directory and the package names as arguments.
const repositoryScript = `set -e
root=$1 output_dir=$2
shift 2
mkdir -p "$output_dir/partial" "$output_dir/lists/partial" "$output_dir/cache"
run_apt() {
  apt-get -o "Dir=$root" -o "Dir::State::status=$root/var/lib/dpkg/status" -o "Dir::State::lists=$output_dir/lists" \
    -o "Dir::Cache=$output_dir/cache" -o "Dir::Cache::archives=$output_dir" -o Debug::NoLocking=true -o APT::Sandbox::User=root "$@"
}
run_apt update
run_apt --download-only --no-install-recommends --yes install "$@"
cd "$output_dir"
for deb in *.deb; do
  name=$(echo "$deb" | tr -d %)
  [ "$name" = "$deb" ] || mv "$deb" "$name"
  dpkg-deb --field "$name"
  printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' "$name" "$(stat -c %s "$name")" "$(sha256sum "$name")"
done >Packages
rm -r lists cache partial`

// BuildRepository returns the directory of an unsigned apt repository with packages and their missing dependencies.
func BuildRepository(t testing.TB, packages ...string) string {
	t.Helper()
	root := Root(t)
	return GetOrBuild(t, "repository", append([]string{root, repositoryScript}, packages...), func(path string) {
		binaries.Run(t, "sh", append([]string{"-c", repositoryScript, "sh", root, path}, packages...)...)
	})
}
