# For about 1,000 hours on 8 GPUs: 119M parameters with 5,000 tokens. Untested at that scale.
# docs/model.md and docs/settings.md list all keys.
model:
  dim: 512
  heads: 8
  ffn_dim: 2048
  encoder_layers: 14
  decoder_layers: 6
  kernel_size: 31
  frontend_channels: 128
loss:
  ctc_weight: 0.3
optimizer:
  learning_rate: 0.001
spec_augment:
  frequency_width: 27
  time_width: 40
epochs: 30
average_epochs: 5
batch_seconds: 400  # on each GPU. Eight give 3,200 s a step, so 960 h at three speeds take about 3,200 steps an epoch
