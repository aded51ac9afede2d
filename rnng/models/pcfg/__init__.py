"""Probabilistic context-free grammars: searched like any model, or parsed exactly."""
