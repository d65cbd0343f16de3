# The encoder of the paper's Conformer (M), under our CTC and attention heads, as a baseline.
# docs/model.md and docs/settings.md list all keys.
model:
  dim: 256
  heads: 4
  ffn_dim: 1024
  encoder_layers: 16
  decoder_layers: 6
  kernel_size: 31  # the paper's is 32; an odd one is centred
  positions: transformer_xl
  convolution_norm: batch
  frontend_channels: 256
loss:
  ctc_weight: 0.3
  intermediate_weight: 0
optimizer:
  name: adam
  betas: [0.9, 0.98]
  schedule: noam
  learning_rate: 0.002
  weight_decay: 0.000001
spec_augment:
  frequency_width: 27
  time_width: 40
epochs: 50
average_epochs: 10
batch_seconds: 400
