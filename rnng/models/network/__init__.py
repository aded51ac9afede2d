"""The RNNG. `waves` runs it over known trees, and `arena` one action at a time."""
