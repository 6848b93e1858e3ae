"""The `sampan` command, and the import hook that serves `paddle`."""
