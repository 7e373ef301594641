package transaction

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/internal/build/outputdir"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestRunWritesNothingIfStagingFails(t *testing.T) {
	p, dir := openNewProject(t, ""), filepath.Join(t.TempDir(), "out")
	savedSecrets := testutil.ReadFile(t, p.SecretsFile)
	testutil.NoError(t, p.RotateToken("worker", time.Now()))
	for _, stageErr := range []error{os.ErrInvalid, nil} {
		_, err := Run(t.Context(), p, Options{Dir: dir}, func(tree *outputdir.Tree) error {
			testutil.NoError(t, tree.Directory(".", "1").Write("file", []byte("content")))
			return stageErr
		})
		_, statErr := os.Stat(filepath.Join(dir, "file"))
		isCommitted, isSaved := statErr == nil, testutil.ReadFile(t, p.SecretsFile) != savedSecrets
		if expected := stageErr == nil; !errors.Is(err, stageErr) || isCommitted != expected || isSaved != expected {
			t.Errorf("stage returned %v: got error %v, committed %t and saved %t", stageErr, err, isCommitted, isSaved)
		}
	}
}
