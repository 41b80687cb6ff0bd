# S2PNM, started from BiasedMF, with sizes and penalties that suit sparse logs.
model: {kind: s2pnm}
objectives:
  squared_error: {}
pretrain:
  extends: biasedmf
train: {decay: 0.9, decay_epochs: 5, beta2: 0.98, epsilon: 1.0e-9, weight_decay: 0}
rating:
  model: {dim: 16, gru: 32, atoms: 64, dropout: 0.15}
  objectives:
    penalty: {user: 50, item: 200, user_bias: 6, item_bias: 3}
  train: {learning_rate: 0.005, patience: 5}
ranking:
  model: {dim: 128, gru: 64, atoms: 256, dropout: 0.5}
  objectives:
    penalty: {user: 2, item: 2, user_bias: 0, item_bias: 0}
  train: {learning_rate: 0.003, patience: 15}
