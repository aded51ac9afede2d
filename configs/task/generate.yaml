# @package _global_
# Sentences drawn from the model, with their trees.
defaults:
  - /options/run
  - _self_

task: generate
n: 10                  # sentences
prefix: null           # words that each one starts with
