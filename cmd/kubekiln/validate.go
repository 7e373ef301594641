package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/cluster"
	"github.com/kubekiln/kubekiln/internal/build/project"
)

// validationResult is the output of validate --json.
type validationResult struct {
	Valid    bool             `json:"valid"`
	Problems cluster.Problems `json:"problems"`
}

func newValidate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE",
		Short: "Check a cluster file, and write nothing",
		Long: "Validate reports every error in a cluster file as FILE:LINE:COL: field: message. It also builds the\n" +
			"cluster in memory, to find a CA that cannot be used or user data that is too large for its platform.",
		Example: "  kubekiln validate cluster.yaml\n  kubekiln validate --json cluster.yaml",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "also print the result as JSON on standard output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := cluster.Load(args[0])
		if err == nil {
			err = project.Validate(cmd.Context(), c, time.Now())
		}
		if *asJSON {
			return errors.Join(err, printJSON(cmd, validationResult{err == nil, append(cluster.Problems{}, flattenProblems(args[0], err)...)}))
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: cluster %s, Kubernetes %s, named nodes: %d.\n", args[0], c.Name, c.Kubernetes, len(c.Nodes))
		}
		return err
	}
	return cmd
}

// flattenProblems flattens err into problems. An error without a position in file gets line 0.
func flattenProblems(file string, err error) cluster.Problems {
	if err == nil {
		return nil
	}
	var problems cluster.Problems
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			problems = append(problems, flattenProblems(file, part)...)
		}
		return problems
	}
	if errors.As(err, &problems) {
		return problems
	}
	problem := cluster.Problem{File: file, Message: err.Error()}
	errors.As(err, &problem)
	return cluster.Problems{problem}
}
