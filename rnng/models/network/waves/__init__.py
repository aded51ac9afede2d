"""Training's forward and backward pass. docs/development.md traces a tree through it."""
