# @package _global_
# Accuracy on minimal pairs, from BLiMP's JSON Lines or a table.
defaults:
  - /options/reader
  - /options/files
  - _self_

task: pairs
good: null             # the column of good sentences; null: sentence_good, good or grammatical
bad: null              # that of bad ones
per_pair: false        # a row for each pair, and not for each suite
end: false             # also count the cost of each sentence's end
