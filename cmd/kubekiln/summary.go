package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
	"github.com/kubekiln/kubekiln/internal/build/transaction"
	"github.com/kubekiln/kubekiln/internal/lib/redact"
	"github.com/kubekiln/kubekiln/pki"
)

// maxListedItems bounds the lists that a command prints about a large cluster.
const maxListedItems = 20

func printWritten(w io.Writer, dir string, built *transaction.Result) {
	nodeCount := 0
	for _, t := range built.Targets {
		if t.Kind == project.KindNode {
			nodeCount++
		}
	}
	description := fmt.Sprintf("user data for %s and %s, %s and %s/", formatCount(nodeCount, "node"), formatCount(len(built.Targets)-nodeCount, "role"),
		project.AdminKubeconfigFile, project.ArtifactsDir)
	if len(built.Report.Written) == 0 {
		fmt.Fprintf(w, "%s is up to date: %s\n\n", dir, description)
	} else {
		fmt.Fprintf(w, "Wrote %s to %s, which contains %s\n\n", formatCount(len(built.Report.Written), "file"), dir, description)
	}
}

// printSizes prints the payload sizes. If there are more than maxListedItems targets, it prints those closest to their limit.
func printSizes(w io.Writer, built *transaction.Result) {
	targets := slices.Clone(built.Targets)
	if len(targets) > maxListedItems {
		slices.SortStableFunc(targets, func(a, b transaction.TargetResult) int {
			return cmp.Compare(computeLimitUsage(b), computeLimitUsage(a))
		})
		targets = targets[:maxListedItems]
	}
	var notes []string
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, t := range targets {
		fmt.Fprintf(table, "  %s\t%s", t.Dir(), t.Settings.Platform)
		for _, size := range t.Sizes {
			switch {
			case size.OmitReason != nil:
				fmt.Fprintf(table, "\t%s omitted", size.File)
				notes = append(notes, fmt.Sprintf("%s/%s is omitted: %v\n", t.Dir(), size.File, size.OmitReason))
			case size.Limit == 0:
				fmt.Fprintf(table, "\t%s %d bytes", size.File, size.Bytes)
			default:
				fmt.Fprintf(table, "\t%s %d of %d bytes", size.File, size.Bytes, size.Limit)
			}
		}
		fmt.Fprintln(table)
	}
	table.Flush()
	if omittedCount := len(built.Targets) - len(targets); omittedCount > 0 {
		fmt.Fprintf(w, "  and %d more, none closer to its limit\n", omittedCount)
	}
	fmt.Fprintln(w, strings.Join(notes, ""))
}

func computeLimitUsage(t transaction.TargetResult) (maxUsage float64) {
	for _, size := range t.Sizes {
		if size.OmitReason != nil {
			return 1
		} else if size.Limit > 0 {
			maxUsage = max(maxUsage, float64(size.Bytes)/float64(size.Limit))
		}
	}
	return maxUsage
}

func printUploads(w io.Writer, c *cluster.Cluster, dir string, built *transaction.Result) {
	seenURLs := map[string]bool{"": true}
	for _, t := range built.Targets {
		if url := t.Settings.ConfigURL; !seenURLs[url] {
			seenURLs[url] = true
			fmt.Fprintf(w, "Upload the files in %s, which contain keys, to %s: user data references them.\n",
				filepath.Join(dir, project.ConfigsDir), redact.URLs(url))
		}
	}
	for _, d := range built.Helpers {
		file := filepath.Join(dir, project.ArtifactsDir, d.Name)
		switch url := redact.URLs(d.URL); {
		case url == "":
			fmt.Fprintf(w, "A stock OS gets %s from its seed.iso, unless you upload it and set artifacts.mirror.\n", file)
		case c.Artifacts.Mirror == "":
			fmt.Fprintf(w, "A stock OS downloads kubekiln-node from this release: %s\n", url)
		default:
			fmt.Fprintf(w, "A stock OS downloads kubekiln-node from %s: upload %s.\n", url, file)
		}
	}
}

func printTokenTTL(w io.Writer, p *project.Project, role, file string) {
	if token := p.Secrets.Token(role); token.TTL > 0 {
		fmt.Fprintf(w, "The token of the role %s has a TTL of %s and %s; after that, unnamed machines need: kubekiln token rotate %s --role %[1]s\n",
			role, token.TTL, formatExpiry(token.Expires, time.RFC3339), file)
	}
}

func printCredentials(w io.Writer, p *project.Project, file string) {
	for _, role := range p.WorkerRoles() {
		printTokenTTL(w, p, role, file)
	}
	for _, ca := range pki.CAs {
		if expiry := p.Secrets.CAExpiry(ca); time.Until(expiry) < pki.LeafLifetime {
			fmt.Fprintf(w, "Warning: the CA %s %s, and the cluster stops working at that time.\n", ca, formatExpiry(expiry, time.DateOnly))
		}
	}
	fmt.Fprintf(w, "The admin credential %s; renew it with: kubekiln certs renew %s --admin\n",
		formatExpiry(p.Secrets.Expiry("", pki.Admin), time.DateOnly), file)
}

func formatExpiry(expiry time.Time, layout string) string {
	if time.Now().After(expiry) {
		return "EXPIRED on " + expiry.Format(layout)
	}
	return "expires on " + expiry.Format(layout)
}

func printNextSteps(w io.Writer, dir, file string, built *transaction.Result) {
	fmt.Fprintf(w, "\nNext, pass each machine its config.ign or user-data, such as %s, or:\n",
		filepath.Join(dir, built.Targets[0].Dir(), built.Targets[0].NativeFile()))
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "  kubekiln try %s\tboot the cluster here, in QEMU\n", file)
	fmt.Fprintf(table, "  kubekiln image %s --all --format qcow2\twrite disks to boot from\n", file)
	table.Flush()
	fmt.Fprintf(w, "Then:\n  kubekiln wait %s\n  kubectl --kubeconfig %s get nodes\n", file, filepath.Join(dir, project.AdminKubeconfigFile))
}

func formatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// formatList joins the first maxListedItems names, followed by the number of omitted names.
func formatList(names []string) string {
	if len(names) > maxListedItems {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListedItems], ", "), len(names)-maxListedItems)
	}
	return strings.Join(names, ", ")
}
