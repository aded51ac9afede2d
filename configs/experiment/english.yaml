# @package _global_
# For train.py, on about 10 million tokens. Give data.train and data.dev.
data:
  batch_size: 1024
vocabulary:
  size: 8192
model:
  dropout: 0.1
optimizer:
  weight_decay: 0.05
trainer:
  max_epochs: 12
