# LibriSpeech, by Panayotov, Chen, Povey and Khudanpur: read English. For a mirror of OpenSLR, change the url.
url: https://www.openslr.org/resources
folder: downloads/LibriSpeech
train: train-clean-100
dev: dev-clean
test: test-clean,test-other
find_parts: true  # with --corpus-dir, the default parts are its train-*, dev-* and test-* folders
sizes:  # the first that the training set fits
  - {up_to_hours: 40, train_config: conf/train/small.yaml, nbpe: 80, lm_order: 6}
  - {up_to_hours: 300, train_config: conf/train/medium.yaml, nbpe: 500, lm_order: 4}
  - {train_config: conf/train/medium.yaml, epochs: 12, nbpe: 2000, lm_order: 4}
