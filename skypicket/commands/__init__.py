"""The subcommands, grouped by subject. Each defers its imports until it runs, so that `--help` is fast."""
