"""The subcommands of `replaybench study`."""
