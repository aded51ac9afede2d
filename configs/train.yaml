# Train an RNNG on bracketed treebanks:
#   python train.py data.train=FILES data.dev=FILES output=DIR [option=value ...]
# The defaults suit about 200 thousand tokens.
defaults:
  - _self_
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
  batch_size: 64       # sentences in a step, over all devices together
  tags: null           # whether words have part-of-speech tags; null: as each file shows
  cut_lemmas: null     # whether leaves are `word-lemma`; null: as each file shows
  label_parts: null    # 2 cuts the label grup.nom.ms to grup.nom; null: labels stay whole
  skip_bad: false      # skip and count malformed trees
  encoding: null       # for files that are not in UTF-8, UTF-16 or Windows-1252
  cache: true          # keep the prepared treebank in your user cache folder
  workers: null        # processes that build batches; null: 0 on a CPU, up to 4 on a GPU

vocabulary:
  kind: subword        # or word, with unknown-word classes
  size: 4096           # subword: at most this many pieces
  min_count: 2         # word: rarer words are unknown

model:
  strategy: top_down   # left_corner, or flat (an LSTM with no structure)
  embedding: 256
  hidden: 256
  layers: 2
  dropout: 0.45        # on embeddings, between layers, in the composition and on the output

optimizer:             # AdamW, with linear warm-up and then linear decay to zero
  lr: 4.0e-3
  warmup_steps: 30
  weight_decay: 0.2
  clip: 5.0            # largest gradient norm
  patience: 4          # stop after this many validations without a better dev loss

trainer:               # any option of Lightning's Trainer
  max_epochs: 12
  accelerator: auto    # CUDA if it works, else the CPU
  devices: 1           # more than one trains through DDP
  precision: auto      # bf16-mixed on CUDA, 32 on a CPU
  log_every_n_steps: 20
