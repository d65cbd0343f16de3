# Synthetic voice commands, made by local/demo/synthesise.py.
folder: local/demo/corpus
sizes:
  - {train_config: conf/train/micro.yaml, nbpe: 200, lm_order: 3}
