# The medium preset with FastConformer's front end and kernel. docs/model.md and docs/settings.md list all keys.
# It has 12.5 frames a second and needs one for each token, so give it word pieces (a large --nbpe), not letters.
model:
  dim: 256
  heads: 4
  ffn_dim: 1024
  encoder_layers: 12
  decoder_layers: 6
  kernel_size: 9
  subsampling: 8
  frontend: separable
  frontend_channels: 256
loss:
  ctc_weight: 0.3
optimizer:
  learning_rate: 0.002
spec_augment:
  frequency_width: 27
  time_width: 40
epochs: 30
average_epochs: 5
batch_seconds: 400
