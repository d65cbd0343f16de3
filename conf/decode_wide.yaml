# A wider search, for a weak model with a good LM. It is several times slower, so it tries fewer weights than decode.yaml.
beam: 40
lm_weights: [0.4, 0.6, 0.8]
length_bonuses: [0, 2, 3]
attention_weights: [0.15, 0.3]
neural_lm_weights: [0, 0.2, 0.4, 0.6]
