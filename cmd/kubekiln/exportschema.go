package main

import (
	"github.com/spf13/cobra"

	"github.com/kubekiln/kubekiln/internal/export/schema"
)

func newExportSchema() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the cluster file, for editors",
		Example: "  kubekiln export schema > " + schemaFile,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(schema.JSON)
			return err
		},
	}
}
