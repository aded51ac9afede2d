# @package _global_
# For train.py, on about 10 million tokens. Give data.train and data.dev.
data:
  batch_size: 1024
model:
  embedding: 256
  hidden: 256
  layers: 2
  dropout: 0.1
optimizer:
  lr: 4.0e-3
  weight_decay: 0.05
trainer:
  max_epochs: 12
