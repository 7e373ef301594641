package etcdmember

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/nodeapi/config"
)

// initialClusterSettings are the settings that etcd reads only while it has no WAL.
type initialClusterSettings struct {
	// members contains NAME=URL for every member.
	members []string
	// token is set for a new cluster only.
	token string
}

func formatMemberEntry(p config.Member) string { return p.Name + "=" + formatPeerURL(p) }

func (s initialClusterSettings) writeEnvFile(path string) error {
	text := "ETCD_INITIAL_CLUSTER=" + strings.Join(s.members, ",") + "\n"
	if s.token == "" {
		text += "ETCD_INITIAL_CLUSTER_STATE=existing\n"
	} else {
		text += "ETCD_INITIAL_CLUSTER_STATE=new\nETCD_INITIAL_CLUSTER_TOKEN=" + s.token + "\n"
	}
	if current, err := os.ReadFile(path); err == nil && string(current) == text {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("write etcd's environment file: %w", err)
	}
	return atomicfile.Write(path, []byte(text), 0o644)
}
