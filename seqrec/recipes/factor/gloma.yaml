# Local factor models on blocks of the ratings, tied to a frozen BiasedMF.
task: rating
model: {kind: gloma, dim: 16}
objectives:
  local_error: {user: 40, item: 40, user_bias: 6, item_bias: 4}
pretrain:
  extends: biasedmf
  train: {batch_targets: 8192, learning_rate: 0.03, patience: 2}
train: {batch_targets: 4096, learning_rate: 0.01, beta2: 0.98, weight_decay: 0, patience: 2}
