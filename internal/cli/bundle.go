package cli

import "github.com/spf13/cobra"

func newBundle() *cobra.Command {
	return &cobra.Command{
		Use:   "bundle PATH",
		Short: "Print a policy as one file with the same revision",
		Long: "Print all the files of a policy folder, those in subfolders included, as one YAML file with the same revision.\n" +
			"Use it wherever a folder cannot be copied whole, such as in a Kubernetes ConfigMap. Tests and comments are left out.",
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := loadPolicy(args[0])
			if err != nil {
				return err
			}
			text, err := p.Bundle()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}
