# @package _global_
# The model, and how it is run.
model: english         # english-left-corner, english-lstm, a folder, hf:NAME, a .pcfg or a .pt
seed: 0
device: auto           # cpu, cuda or cuda:N
precision: float32     # bf16 can move a surprisal by 0.1 bits; float64 is for checks
memory_gib: null       # what decoding may use; null: 2 on a CPU; on a GPU 6, or more for a large job
fast_paths: true       # false: plain PyTorch, without Triton or oneDNN's private operators
tokenize: true         # false: each word is one token, as typed
split: true            # false: each line is one sentence
progress: true         # false: no progress bar
