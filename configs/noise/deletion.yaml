# Lossy context: each earlier word is lost with this probability. `runs` samples the losses.
name: deletion
rate: 0.2
