//go:build unix

package localcluster

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/lib/progress"
	"github.com/kubekiln/kubekiln/internal/nodeapi/console"
	"github.com/kubekiln/kubekiln/internal/test/testutil"
)

// installStubQEMU puts a script first in PATH that prints consoleLine and then runs lastCommand, so that no guest boots.
func installStubQEMU(t *testing.T, consoleLine, lastCommand string) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, "qemu-system-x86_64"), "#!/bin/sh\necho '"+consoleLine+"'\n"+lastCommand+"\n", 0o700)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestSessionKeepsConsolesOnlyAfterFailure(t *testing.T) {
	const clusterFile = "name: test\nkubernetes: 1.37.2\nnodes: [{name: cp1, role: control-plane, address: 192.0.2.11}]"
	const keepRunning = "exec sleep 600"
	booted, stopped := console.Event{Code: "booted", Message: "booted"}, console.Event{Code: console.Stopped, Message: "no disk"}
	for name, test := range map[string]struct {
		event                      console.Event
		lastCommand, expectedError string
		interrupt, hasLogDirectory bool
		expectLog                  bool
	}{
		"success":                   {event: booted, lastCommand: keepRunning},
		"success with LogDirectory": {event: booted, lastCommand: keepRunning, hasLogDirectory: true, expectLog: true},
		"interrupt":                 {event: booted, lastCommand: keepRunning, interrupt: true, expectedError: "context canceled"},
		"fatal line":                {event: stopped, lastCommand: keepRunning, expectedError: "cp1 reported a fatal error", expectLog: true},
		"QEMU failure":              {event: booted, lastCommand: "exit 3", expectedError: "exit status 3", expectLog: true},
	} {
		t.Run(name, func(t *testing.T) {
			installStubQEMU(t, test.event.String(), test.lastCommand)
			// The path of t.TempDir can be too long for a Unix socket.
			tempDir := testutil.Must(os.MkdirTemp("", "session"))
			t.Cleanup(func() { testutil.NoError(t, os.RemoveAll(tempDir)) })
			t.Setenv("TMPDIR", tempDir)
			var output strings.Builder
			session := &Session{Progress: progress.New(&output)}
			if test.hasLogDirectory {
				session.LogDirectory = filepath.Join(tempDir, "logs")
			}
			ctx, interrupt := context.WithTimeout(t.Context(), 5*time.Minute)
			defer interrupt()

			c := testutil.Must(cluster.Parse("cluster.yaml", []byte(clusterFile)))
			err := session.runVMs(ctx, c, func(_ context.Context, lc *Cluster) error {
				_, err := lc.AddMachine(&c.Nodes[0])
				return err
			}, func(ctx context.Context, lc *Cluster) error {
				if _, err := lc.Machines()[0].Console.Expect(ctx, regexp.MustCompile(test.event.Message)); err != nil || test.expectedError == "" {
					return err
				}
				if test.interrupt {
					interrupt()
				}
				<-ctx.Done()
				return context.Cause(ctx)
			})

			if (err != nil) != (test.expectedError != "") || err != nil && !strings.Contains(err.Error(), test.expectedError) {
				t.Errorf("got error %v, expected %q", err, test.expectedError)
			}
			if expected := "cp1: " + FormatEvent(test.event) + "\n"; !strings.Contains(output.String(), expected) {
				t.Errorf("got output %q, expected it to contain %q", &output, expected)
			}
			remaining := testutil.Must(filepath.Glob(filepath.Join(tempDir, "*")))
			if !test.expectLog {
				if len(remaining) > 0 {
					t.Errorf("got remaining directories %v, expected none", remaining)
				}
				return
			}
			if len(remaining) != 1 {
				t.Fatalf("got remaining directories %v, expected only the log directory", remaining)
			}
			if log := testutil.ReadFile(t, filepath.Join(remaining[0], "cp1.log")); !strings.Contains(log, test.event.String()) {
				t.Errorf("got console log %q, expected it to contain %q", log, test.event)
			}
			if isReported := strings.Contains(output.String(), remaining[0]); isReported != (err != nil) {
				t.Errorf("got output %q and error %v, expected the log directory in the output only after an error", &output, err)
			}
		})
	}
}
