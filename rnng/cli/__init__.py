"""The command line: settings, tasks and sweeps."""
