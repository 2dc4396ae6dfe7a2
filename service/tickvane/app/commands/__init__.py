"""One module per subcommand. See `tickvane.app.cli` for what each provides."""
