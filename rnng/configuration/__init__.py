"""From `name=value` arguments to options, through Hydra."""
