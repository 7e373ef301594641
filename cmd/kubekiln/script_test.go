package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kubekiln/kubekiln/internal/test/imagetest"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"kubekiln": main}) }

// TestScripts runs the command-line scripts in testdata/script.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup:               func(*testscript.Env) error { return writeStubNodeBinary() },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"edit": editFile, "snapshot": copyDirectory, "same": compareDirectories, "mode": checkFileMode, "age-key": addAgeKey,
			// base FILE writes a small base that cannot boot.
			"base": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(testutil.Must(imagetest.NewBase(t).Archive.Encode()).WriteFile(t.Context(), ts.MkAbs(args[0]), 0o644))
			},
		},
	})
}

// writeStubNodeBinary writes a file with only an ELF header where kubekiln looks for kubekiln-node. No script boots a node.
var writeStubNodeBinary = sync.OnceValue(func() error {
	self, err := exec.LookPath("kubekiln")
	if err != nil {
		return err
	}
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, header)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(filepath.Dir(self), "kubekiln-node"), data, 0o755)
})

// editFile implements edit FILE OLD NEW: it replaces the first OLD, which must be present. \n in NEW is a newline.
func editFile(ts *testscript.TestScript, _ bool, args []string) {
	text := []byte(ts.ReadFile(args[0]))
	if !bytes.Contains(text, []byte(args[1])) {
		ts.Fatalf("%s does not contain %q", args[0], args[1])
	}
	replacement := bytes.ReplaceAll([]byte(args[2]), []byte(`\n`), []byte("\n"))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.Replace(text, []byte(args[1]), replacement, 1), 0o600))
}

// copyDirectory implements snapshot DIR COPY: it copies a directory.
func copyDirectory(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.RemoveAll(ts.MkAbs(args[1])))
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

// compareDirectories implements same DIR DIR: it checks that two directories contain the same names and bytes.
func compareDirectories(ts *testscript.TestScript, negated bool, args []string) {
	differing := map[string]bool{}
	for i, dir := range args {
		ts.Check(fs.WalkDir(os.DirFS(ts.MkAbs(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			other, err := os.ReadFile(ts.MkAbs(filepath.Join(args[1-i], name)))
			if err != nil || string(other) != ts.ReadFile(filepath.Join(dir, name)) {
				differing[name] = true
			}
			return nil
		}))
	}
	if len(differing) > 0 != negated {
		ts.Fatalf("the files that differ are %v", differing)
	}
}

// checkFileMode implements mode MODE FILE...: it checks permissions, as ls shows them.
func checkFileMode(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args[1:] {
		info, err := os.Stat(ts.MkAbs(name))
		ts.Check(err)
		if info.Mode().String() != args[0] {
			ts.Fatalf("%s has mode %s, expected %s", name, info.Mode(), args[0])
		}
	}
}

// addAgeKey implements age-key FILE: it sets a new key in the environment, and appends its recipient to a cluster file.
func addAgeKey(ts *testscript.TestScript, _ bool, args []string) {
	identity, err := age.GenerateX25519Identity()
	ts.Check(err)
	ts.Setenv("KUBEKILN_AGE_KEY", identity.String())
	text := ts.ReadFile(args[0]) + "secrets: {ageRecipients: [" + identity.Recipient().String() + "]}\n"
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
