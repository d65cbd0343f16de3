calibration_utterances: 64  # of the training set, to set the ranges of int8 activations
rknn:
  precision: int8           # or fp16
  window_seconds: 8         # the NPU's fixed input; longer audio is cut at pauses
