# @package _global_
# The analyses in memory after each token.
defaults:
  - /options/reader
  - /options/files
  - /options/layout
  - /options/figure
  - _self_

task: memory
end: false             # also after each sentence's end
shard: null            # i/n: only the i-th of n parts of the input
