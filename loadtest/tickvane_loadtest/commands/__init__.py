"""The `demo` and `loadtest` subcommands."""
