# A user vector plus a memory of the last items, with binary cross-entropy.
model: {kind: rum, dim: 32}
objectives:
  sampled: {loss: bce, negatives: 16, shared: true, balanced: false}
  penalty: {user: 3, item: 0.3, user_bias: 1, item_bias: 2}
train: {learning_rate: 0.04, beta2: 0.98, weight_decay: 0, patience: 5}
