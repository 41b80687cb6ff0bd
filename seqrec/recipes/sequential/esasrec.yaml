# SASRec with gated pre-norm blocks, and a softmax over uniform draws.
model: {kind: esasrec, blocks: 1, heads: 1, dropout: 0.3}
objectives:
  sampled: {loss: softmax, negatives: 256, shared: true, unseen: false}
train: {patience: 6}
