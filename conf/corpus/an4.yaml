# AN4, from Carnegie Mellon University: spelled names, numbers and dates.
url: https://github.com/cmusphinx/an4/archive/b567d132f43304e70a2b2eca6077f22255311812.tar.gz
folder: downloads/an4
sizes:
  - {train_config: conf/train/tiny.yaml, nbpe: 200, lm_order: 3}
