# SASRec, after pretraining on hidden items, attributes and segments.
extends: sasrec
train: {patience: 5}
pretrain:
  model: {kind: bidirectional, dropout: 0.3}
  objectives:
    pretext: {mask: 0.3, last: 1, loss: softmax}
  train: {epochs: 20}
