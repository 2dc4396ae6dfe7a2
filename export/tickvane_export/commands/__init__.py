"""The offline subcommands. Each imports the training libraries only when it runs."""
