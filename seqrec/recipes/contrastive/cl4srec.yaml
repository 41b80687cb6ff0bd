# SASRec, and contrast between cropped, masked or reordered views of a history.
extends: sasrec
objectives:
  augmented: {pooling: mean, anchors: 32, temperature: 4}
train: {patience: 5}
