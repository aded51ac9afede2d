"""Memory-limited search over any incremental model that offers `protocol.Arena`."""
