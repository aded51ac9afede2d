# Also send metrics, tables and figures to Weights & Biases.
name: wandb
project: rnng
entity: null
offline: false         # keep the run on this machine, for `wandb sync`
