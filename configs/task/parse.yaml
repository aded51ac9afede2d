# @package _global_
# Each sentence's best tree; for a treebank, also F1 and perplexity.
defaults:
  - /options/reader
  - /options/files
  - /options/layout
  - _self_

task: parse
per_run: false         # each reader's own tree
shard: null            # i/n: only the i-th of n parts of the input
data:                  # how a treebank is read, as in training
  tags: null
  cut_lemmas: null
  label_parts: null
  phrase_labels: tag
  skip_bad: false
