"""Studies: stimulus files, surprisal tables, effects, reading times and pictures."""
