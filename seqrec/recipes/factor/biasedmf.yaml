# Matrix factorisation with biases, on shuffled events.
model: {kind: biasedmf}
objectives:
  squared_error: {}
train: {batching: prefixes, learning_rate: 0.01, beta2: 0.98, weight_decay: 0}
rating:
  model: {dim: 16}
  objectives:
    penalty: {user: 20, item: 20, user_bias: 3, item_bias: 2}
ranking:
  model: {dim: 128}
  objectives:
    penalty: {user: 2, item: 2, user_bias: 0, item_bias: 0}
