# The defaults for your own data, chosen after stage 0. Options override them.
narrowband_fbank_config: conf/fbank_8k.yaml  # when most of the training audio is at 11,025 Hz or less
chinese_nbpe: 40                             # for the other words of mostly Chinese text
sizes:  # the first that the training set fits
  - {up_to_hours: 3, train_config: conf/train/tiny.yaml, nbpe: 200, lm_order: 3}
  - {up_to_hours: 40, train_config: conf/train/small.yaml, nbpe: 200, lm_order: 4}
  - {up_to_hours: 300, train_config: conf/train/medium.yaml, nbpe: 500, lm_order: 4}
  - {train_config: conf/train/medium.yaml, epochs: 12, nbpe: 2000, lm_order: 4}
