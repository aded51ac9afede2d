"""The RNNG's stacks for decoding. docs/development.md traces a tree through them."""
