# wandb sweep docs/wandb_sweep.yaml, then the `wandb agent` line that it prints.
# Add data.train=FILES and data.dev=FILES to the command. Each run gets its own folder under runs/.
program: train.py
method: bayes
metric:
  name: dev_loss
  goal: minimize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0005
    max: 0.01
  model.dropout:
    values: [0.1, 0.2, 0.3, 0.4, 0.5]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - logger=wandb
  - ${args_no_hyphens}
