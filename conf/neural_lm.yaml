# The neural LM that rescores n-best lists. With more than about 5M words of text and a GPU, enlarge it.
dim: 128
heads: 4
ffn_dim: 256
layers: 3
dropout: 0.0
context: 256        # tokens; a longer sentence is taken in windows
# Passes over the text; a fraction takes a random sample of it. The weights that do best on dev are kept.
# null means 3, raised to at most 20 for a text too small to give 1M tokens, and lowered to give at most 50M.
epochs: null
batch_tokens: 2048  # at most; a small text gets smaller batches
optimizer:          # docs/training.md has all of its keys
  learning_rate: 0.008
