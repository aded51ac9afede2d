# Lossy context: each earlier word is lost with this probability. `runs` samples the losses.
name: deletion
_target_: decoding.noise.deletion.DeletionNoise
rate: 0.2
