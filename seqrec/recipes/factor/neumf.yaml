# A product of factors beside an MLP, with binary cross-entropy.
model: {kind: neumf, dim: 32}
objectives:
  sampled: {loss: bce, negatives: 4, balanced: false}
  penalty: {user: 0.6, item: 0.6, user_bias: 1, item_bias: 2}
train: {batching: prefixes, learning_rate: 0.02, beta2: 0.98, weight_decay: 0, patience: 5}
