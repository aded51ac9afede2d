# @package _global_
# Contrasts between conditions at the critical region.
defaults:
  - /options/reader
  - /options/files
  - /options/layout
  - /options/design
  - /options/readings
  - /options/figure
  - _self_

task: effects
measure: null          # the columns to contrast; null: surprisal_bits, any eis_bits and any readings
readings_at: all       # critical: measure readings at the critical words alone, which is faster
