# Stage 5 tries every combination on dev, and keeps the one with the fewest errors. A list of one fixes that value,
# except that an LM weight of 0 is always tried.
beam: 10
lm_weights: [0, 0.2, 0.4, 0.6, 0.8, 1.0]
length_bonuses: [0, 1, 2, 3, 4]
attention_weights: [0, 0.15, 0.3, 0.5]
max_utterances: 500  # of dev, evenly spread
