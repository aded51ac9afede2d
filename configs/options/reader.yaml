# @package _global_
# The simulated reader.
defaults:
  - run
  - /decoder: beam # particle, resampling, or exact (PCFGs only)
  - /noise: none   # edit or deletion, for the particle filters
  - _self_

input: null            # text, CSV, TSV, .xlsx or SyntaxGym JSON; or the bundled demo or garden_paths
runs: 1                # simulated readers, for the particle filters
word_end: true         # false: for a Hugging Face model, the plain sum over a word's pieces
