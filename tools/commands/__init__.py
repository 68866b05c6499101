"""The subcommands of `ptoc`. Each module defines `command`."""
