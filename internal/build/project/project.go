// Package project combines a cluster file with its secrets file and lock file, and generates machines and their user data from
// them. It is the entry point of every command that needs more than the cluster file.
package project

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/lockfile"
	"github.com/kubekiln/kubekiln/internal/build/secretsfile"
	"github.com/kubekiln/kubekiln/internal/lib/atomicfile"
	"github.com/kubekiln/kubekiln/internal/lib/filelock"
	"github.com/kubekiln/kubekiln/pki"
	"github.com/kubekiln/kubekiln/release"
	"github.com/kubekiln/kubekiln/units"
)

// Project is one cluster, ready to be built.
type Project struct {
	Cluster *cluster.Cluster
	Secrets *pki.Secrets
	Release *release.Set
	// SecretsFile is the path of the secrets file. New is set if that file did not exist.
	SecretsFile string
	New         bool

	lock           lockfile.File
	secretsStorage *secretsfile.File
	// rotatedTokens and outdatedTokens list the IDs of the tokens that are, and that may be, revoked.
	rotatedTokens, outdatedTokens []string
	// rotatedRoles lists the arguments of RotateToken.
	rotatedRoles []string
	// unsaved is set while the secrets differ from their file.
	unsaved        bool
	directoryLocks []io.Closer
	generator      func() *units.Generator
}

// Open returns the project with its secrets generated or updated, and saved. An empty secretsFile means
// secrets.yaml beside the cluster file.
func Open(clusterFile, secretsFile string, now time.Time) (*Project, error) {
	p, err := Edit(context.Background(), clusterFile, secretsFile, now)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return p, p.Save()
}

// Edit is Open for a caller that decides when to Save. Other processes block until Close.
func Edit(ctx context.Context, clusterFile, secretsFile string, now time.Time) (*Project, error) {
	p, err := newProject(clusterFile, secretsFile)
	if err != nil {
		return nil, err
	}
	if err = p.lockDirectories(ctx); err == nil {
		err = p.loadFiles(now, true)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Read returns a project that has been built before, and writes nothing.
func Read(clusterFile, secretsFile string, now time.Time) (*Project, error) {
	p, err := newProject(clusterFile, secretsFile)
	if err != nil {
		return nil, err
	}
	return p, p.loadFiles(now, false)
}

func newProject(clusterFile, secretsFile string) (*Project, error) {
	c, err := cluster.Load(clusterFile)
	if err != nil {
		return nil, err
	}
	if secretsFile == "" {
		secretsFile = filepath.Join(c.Dir, "secrets.yaml")
	}
	return newProjectFromCluster(c, secretsFile), nil
}

func newProjectFromCluster(c *cluster.Cluster, secretsFile string) *Project {
	p := &Project{Cluster: c, SecretsFile: secretsFile, secretsStorage: secretsfile.New(c, secretsFile)}
	p.generator = sync.OnceValue(func() *units.Generator { return units.New(c, p.Secrets, p.Release) })
	return p
}

// lockDirectories locks the directories of the lock file and of the secrets file, which are usually the same.
func (p *Project) lockDirectories(ctx context.Context) error {
	dirs := []string{p.Cluster.Dir}
	clusterDirInfo, _ := os.Stat(p.Cluster.Dir)
	if other, err := os.Stat(filepath.Dir(p.SecretsFile)); err == nil && !os.SameFile(clusterDirInfo, other) {
		dirs = append(dirs, filepath.Dir(p.SecretsFile))
	}
	for _, dir := range dirs {
		lock, err := filelock.Lock(ctx, dir)
		if err != nil {
			return err
		}
		p.directoryLocks = append(p.directoryLocks, lock)
	}
	return nil
}

// Close releases the directory locks. The project can still be read.
func (p *Project) Close() {
	for _, lock := range p.directoryLocks {
		lock.Close()
	}
	p.directoryLocks = nil
}

// loadFiles reads the lock file first: it is saved last, so it never refers to secrets that are not yet written.
func (p *Project) loadFiles(now time.Time, mayCreate bool) (err error) {
	c := p.Cluster
	if p.lock, err = lockfile.Read(c); err != nil {
		return err
	}
	if p.Release, err = resolveRelease(c, p.lock.Pins, mayCreate); err != nil {
		return err
	}
	switch _, err := os.Lstat(p.SecretsFile); {
	case !errors.Is(err, fs.ErrNotExist):
		return p.loadSecrets(now)
	case p.lock.CA != "":
		return fmt.Errorf("%s is missing, but %s records an existing CA for this cluster; restore the file or pass --secrets. "+
			"To start a new cluster instead, copy the cluster file to a new directory", p.SecretsFile, lockfile.GetPath(c))
	case !mayCreate:
		return p.NewNotBuiltError()
	}
	p.New, p.unsaved = true, true
	p.Secrets, err = pki.NewSecrets(c, now)
	return addSourcePositions(c, err)
}

// NewNotBuiltError returns the error of a command that needs secrets, when there are none yet.
func (p *Project) NewNotBuiltError() error {
	return fmt.Errorf("%s does not exist: run kubekiln build first, or pass --secrets", p.SecretsFile)
}

func (p *Project) loadSecrets(now time.Time) (err error) {
	if p.Secrets, p.unsaved, err = p.secretsStorage.Read(); err != nil {
		return err
	}
	if p.lock.CA != "" && (p.lock.CA != p.Secrets.Fingerprint() || p.lock.Secrets != p.Secrets.ID()) {
		return fmt.Errorf("%s contains another cluster's secrets: its CA and keys are not those recorded in %s; "+
			"restore this cluster's file or pass --secrets", p.SecretsFile, lockfile.GetPath(p.Cluster))
	}
	if p.lock.CA != "" && p.lock.Cluster != p.Cluster.Name {
		return p.Cluster.Problemf("name", "the secrets in this directory belong to the cluster %q; use a separate directory for each cluster, "+
			"or, to rename it, change the name in %s too", p.lock.Cluster, lockfile.GetPath(p.Cluster))
	}
	p.findOutdatedTokens()
	changed, err := p.Secrets.Update(p.Cluster, now)
	p.unsaved = p.Secrets.RaiseGeneration(p.lock.Generation) || p.unsaved || changed
	return addSourcePositions(p.Cluster, err)
}

// Save writes the secrets if they have changed, adds them to .gitignore unless they are encrypted, and
// records their CA and token history in the lock file. It fails if CheckTokens does.
func (p *Project) Save() error {
	if err := p.CheckTokens(); err != nil {
		return err
	}
	atomicfile.RemoveLeftovers(p.SecretsFile)
	atomicfile.RemoveLeftovers(lockfile.GetPath(p.Cluster))
	if err := p.saveSecrets(); err != nil {
		return err
	}
	return p.saveLock()
}

func (p *Project) saveSecrets() error {
	if !p.unsaved {
		return p.secretsStorage.IgnorePlaintext()
	}
	if err := p.secretsStorage.Write(p.Secrets); err != nil {
		return err
	}
	p.unsaved = false
	return nil
}

func (p *Project) saveLock() error {
	// Every secrets file starts at generation 1, which is therefore not recorded.
	if p.lock.CA != "" && !p.lock.HadCredentials() && p.Secrets.Generation() <= max(p.lock.Generation, 1) && slices.Equal(p.lock.RotatedTokens, p.rotatedTokens) {
		return nil
	}
	p.lock.Cluster, p.lock.CA, p.lock.Secrets = p.Cluster.Name, p.Secrets.Fingerprint(), p.Secrets.ID()
	if p.lock.RotatedTokens = p.rotatedTokens; p.Secrets.Generation() > 1 {
		p.lock.Generation = p.Secrets.Generation()
	}
	return p.lock.Write(p.Cluster)
}

// addSourcePositions converts each pki.SettingError in err to a cluster.Problem with its position in the cluster file.
func addSourcePositions(c *cluster.Cluster, err error) error {
	var joined interface{ Unwrap() []error }
	var setting *pki.SettingError
	switch {
	case errors.As(err, &joined):
		var all []error
		for _, err := range joined.Unwrap() {
			all = append(all, addSourcePositions(c, err))
		}
		return errors.Join(all...)
	case errors.As(err, &setting):
		return c.Problemf(setting.Field, "%v", setting.Err)
	}
	return err
}
