# SASRec with its original loss: BCE against one negative.
model: {kind: transformer, blocks: 1}
objectives:
  sampled: {loss: bce}
train: {weight_decay: 0.5, average: 0.3}
