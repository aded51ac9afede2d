# Decode stimuli to per-word surprisal, or run a study:
#   python evaluate.py input=FILE output=FILE model=MODEL decoder=beam decoder.k=5 [option=value ...]
# With -m, comma-separated values are swept into one table: -m decoder.k=1,2,5
# `task=NAME --help` lists one task's options, and `--cfg job` shows the settings without running.
defaults:
  - _self_
  - task: surprisal    # effects, reading_times, syntaxgym, pairs, parse, memory or generate
  - logger: csv        # or wandb
  - experiment: null   # garden_paths, or your own from --config-dir DIR

output: null           # .tsv, .csv or .xlsx; null: standard output
