# For a small set of commands. docs/settings.md lists all keys.
model:
  dim: 64
  heads: 4
  ffn_dim: 256
  encoder_layers: 4
  decoder_layers: 1
  kernel_size: 7
  attention_decay: 1.0
  frontend_channels: 16
optimizer:
  learning_rate: 0.008
  weight_decay: 0.1
epochs: 10
average_epochs: 3
batch_seconds: 30
