# UFRec trained as its paper does: plain Adam on 256 shuffled prefixes a step.
extends: sasrec
objectives:
  future: {}
train:
  batching: prefixes
  batch_targets: 256
  learning_rate: 0.001
  weight_decay: 0
  average: 0
  patience: 10
