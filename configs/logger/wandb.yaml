# Also send metrics, tables and figures to Weights & Biases.
name: wandb
_target_: rnng.options.WandB
project: rnng
entity: null
offline: false         # keep the run on this machine, for `wandb sync`
