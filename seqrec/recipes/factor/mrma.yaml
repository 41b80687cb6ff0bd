# A mixture of factor models of several ranks, which are first trained with equal weights.
task: rating
model: {kind: mrma, dim: 16}
objectives: &objectives
  mixture_error: {}
  penalty: {user: 5, item: 5, user_bias: 3, item_bias: 2}
pretrain:
  model: {kind: mrma, mixed: false}
  objectives: *objectives
  train: {batch_targets: 8192, learning_rate: 0.03, beta2: 0.98, weight_decay: 0, patience: 2}
train: {batch_targets: 8192, learning_rate: 0.01, beta2: 0.98, weight_decay: 0, patience: 2}
