# Matrix factorisation with the BPR loss.
model: {kind: biasedmf, dim: 64}
objectives:
  sampled: {loss: bpr, negatives: 64, shared: true}
  penalty: {user: 0.04, item: 0.04, item_bias: 1}
train: {batching: prefixes, learning_rate: 0.03, beta2: 0.98, weight_decay: 0, patience: 5}
