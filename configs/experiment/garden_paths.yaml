# @package _global_
# For evaluate.py: garden-path effects for each decoder, memory size and model.
defaults:
  - override /task: effects

input: garden_paths
output: runs/garden_paths   # a folder, for the table, the figures and report.html
runs: 100
study:
  models: [english, english-left-corner]
  decoders: [beam, particle, resampling]
  k: [1, 2, 5, 10, 25]
  m: 100
  reference: 20000     # particles, in one run, that stand in for unlimited memory
