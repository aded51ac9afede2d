# @package _global_
# Reading tables.
sheet: null            # of a workbook that has several
encoding: null         # for files that are not in UTF-8, UTF-16 or Windows-1252
skip_totals: false     # leave out rows of totals, and rows without a sentence
