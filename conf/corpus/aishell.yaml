# AISHELL-1, from Beijing Shell Shell Technology: read Mandarin. For a mirror of OpenSLR, change the url.
url: https://www.openslr.org/resources
folder: downloads/data_aishell
sizes:  # the first that the training set fits
  - {up_to_hours: 3, train_config: conf/train/tiny.yaml, epochs: 17, nbpe: 40, lm_order: 3}
  - {up_to_hours: 40, train_config: conf/train/small.yaml, nbpe: 40, lm_order: 3}
  - {train_config: conf/train/medium.yaml, nbpe: 40, lm_order: 4}
