# Recurrent states of users and items, on top of BiasedMF's factors.
task: rating
model: {kind: rrn, dim: 16}
objectives:
  alternating: {}
  penalty: {user: 30, item: 30, user_bias: 5, item_bias: 3, tables: {item_inputs: 30, user_inputs: 30}}
pretrain:
  extends: biasedmf
  train: {batch_targets: 8192, learning_rate: 0.03, patience: 2}
train: {batch_targets: 4096, learning_rate: 0.01, beta2: 0.98, weight_decay: 0, patience: 3}
