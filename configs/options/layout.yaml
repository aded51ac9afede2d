# @package _global_
# Where a table keeps its sentences and marks.
column: null           # the column of sentences; null: `sentence`; a [list] makes a version of each
regions: null          # or a [list] of columns whose texts make up the sentence
region: null           # the critical region's number or name; null: as a suite's first prediction
critical: null         # or the column with the critical word's position or text
count_from: null       # 0 or 1: the first word's position in that column
cycle: null            # for a text file: the [conditions] of each item's lines, which end in the critical word
