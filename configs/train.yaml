# Train a model on bracketed trees, on CoNLL-U or, if it builds no trees, on plain text:
#   python train.py data.train=FILES data.dev=FILES output=DIR [option=value ...]
# Where null says "derived", the value follows from the size of the data, and the log gives it.
defaults:
  - _self_
  - model: rnng        # ngram or pcfg, which are counted and take no optimizer or trainer
  - logger: csv        # or wandb
  - experiment: null   # english: the recipe for about 10 million tokens; or your own

output: null           # the model's folder; null: a new one under runs/
resume: false          # go on from the last checkpoint in that folder
overwrite: false       # replace a model that is already there
seed: 0
checkpoint_minutes: 5  # between checkpoints, besides the one after each epoch
fast_paths: true       # false: plain PyTorch, without Triton, CUDA graphs or oneDNN's private operators

data:
  train: null          # a path, folder, glob or [list], plain or compressed; null: the bundled sample
  dev: null            # likewise; null: every 20th training tree, at most 2,000
  batch_size: null     # sentences in a step, over all devices together; derived
  tags: null           # whether words have part-of-speech tags; null: as each file shows
  cut_lemmas: null     # whether leaves are `word-lemma`; null: as each file shows
  label_parts: null    # 2 cuts the label grup.nom.ms to grup.nom; null: labels stay whole
  phrase_labels: tag   # CoNLL-U: name a phrase by its head's tag, or by its relation
  skip_bad: false      # skip and count malformed trees
  encoding: null       # for files that are not in UTF-8, UTF-16 or Windows-1252
  cache: true          # keep the prepared treebank in your user cache folder
  workers: null        # processes that build batches; null: 0 on a CPU, up to 4 on a GPU

vocabulary:
  kind: null           # subword, or word with unknown-word classes; null: subword, but word for a PCFG
  size: null           # subword: at most this many pieces, besides the 256 bytes; derived
  min_count: 2         # word: rarer words are unknown
  like: null           # a model whose vocabulary and spelling to use

optimizer:             # AdamW, with linear warm-up and then linear decay to zero
  lr: null             # derived
  warmup_steps: 30
  weight_decay: null   # derived
  clip: 5.0            # largest gradient norm
  patience: null       # stop after this many validations without a better dev loss; derived

trainer:               # any option of Lightning's Trainer
  max_epochs: null     # derived
  accelerator: auto    # CUDA if it works, else the CPU
  devices: 1           # more than one trains through DDP
  precision: auto      # bf16-mixed on CUDA, 32 on a CPU
  log_every_n_steps: 20
