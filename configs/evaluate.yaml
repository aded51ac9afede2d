# Decode stimuli to per-word surprisal, or run a study:
#   python evaluate.py input=FILE output=FILE model=MODEL decoder=beam decoder.k=5 [option=value ...]
# With -m, comma-separated values are swept into one table: -m decoder.k=1,2,5
defaults:
  - _self_
  - decoder: beam      # particle, resampling, or exact (PCFGs only)
  - noise: none        # edit or deletion, for the particle filters
  - logger: csv        # or wandb
  - experiment: null   # garden_paths: the whole study

task: surprisal        # parse, memory, syntaxgym, effects, reading_times or generate
input: null            # text, CSV, TSV, .xlsx or SyntaxGym JSON; or the bundled demo or garden_paths
output: null           # .tsv, .csv or .xlsx; null: standard output
model: english         # english-left-corner, a model folder, an rnng-pytorch .pt, or a .pcfg
runs: 1                # simulated readers, for the particle filters
seed: 0
device: auto           # cpu, cuda or cuda:N
precision: float32     # bf16 can move a surprisal by 0.1 bits; float64 is for checks
memory_gib: null       # what decoding may use; null: 2 on a CPU; on a GPU 6, or more for a large beam job
shard: null            # i/n: only the i-th of n parts of the input

# Reading the input
column: null           # the column of sentences; null: `sentence`; a [list] makes a version of each
regions: null          # or a [list] of columns whose texts make up the sentence
region: null           # the critical region's number or name; null: as a suite's first prediction
critical: null         # or the column with the critical word's position or text
count_from: null       # 0 or 1: the first word's position in that column
sheet: null            # of a workbook that has several
encoding: null         # for files that are not in UTF-8, UTF-16 or Windows-1252
tokenize: true         # false: each word is one token, as typed
split: true            # false: each line is one sentence
data:                  # task=parse on a treebank; as for training
  tags: null
  cut_lemmas: false
  skip_bad: false

# task=surprisal
level: word            # or token
per_run: false         # a row for each run, and not their mean
end: false             # add a row </s> for each sentence's end
state: false           # add columns on the parser's memory
analyses: null         # a JSON Lines file for the analyses after each token

# task=effects and task=memory
plot: null             # a .png, .pdf or .svg file

# task=effects and task=reading_times
item: item             # the column of items
condition: condition   # the column of conditions; a [list] is joined with _
by: null               # columns whose values are analysed apart
contrast: null         # "name: a - b; other: (a - b) - (c - d)"; null: from the conditions' names
spillover: 0           # words after the critical region to report too
measure: null          # the column to contrast; null: surprisal_bits, and eis_bits under noise=edit
surprisal: null        # the items' own column of ready surprisals, in place of a model's
units: bits            # or nats, of ready surprisals

# task=reading_times: input holds the times
times:
  ms: rt
  word: word
  text: item           # the story or sentence that a word belongs to
  position: position   # of the word in that text
  surprisal: null      # a column of ready surprisals
  frequency: null      # a column of log frequencies; null: wordfreq's for the language
  language: en
items: null            # stimuli whose effects are turned into predicted ms
human: null            # a table of human effects to put beside them
human_columns: [coef, ROI, mean]   # its group, its distance from the critical word, and its ms

# task=generate
n: 10                  # sentences
prefix: null           # words that each one starts with
