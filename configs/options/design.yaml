# @package _global_
# An experiment's design.
item: item             # the column of items
condition: condition   # the column of conditions; a [list] crosses several
by: null               # columns whose values are analysed apart
contrast: null         # "name: a - b; other: (a + b) / 2 - c"; null: from the conditions
spillover: 0           # words after the critical region to report too
surprisal: null        # the items' own column of ready surprisals, in place of a model's
units: bits            # or nats, of ready surprisals
