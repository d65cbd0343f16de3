# Stage 5 tries every combination on dev, and keeps the one with the fewest errors. A list of one fixes that value,
# except that an LM weight of 0 is always tried. docs/decoding.md explains the methods.
method: auto  # or greedy, ctc, rescoring, attention, joint
beam: 10
lm_weights: [0, 0.2, 0.4, 0.6, 0.8, 1.0]
length_bonuses: [0, 1, 2, 3, 4]
joint_length_bonuses: [0, 2]  # in their place for joint search, which is slower and depends less on them
attention_weights: [0, 0.15, 0.3, 0.5]
neural_lm_weights: [0, 0.1, 0.2, 0.4]  # with --neural-lm
hotword_weight: 0.75  # with --hotwords; not tuned, since dev may hold none of them
max_utterances: 500  # of dev, evenly spread
