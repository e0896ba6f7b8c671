"""The `gemmtune` command: one module per subcommand."""
