# I-AutoRec: an autoencoder of each item's ratings.
task: rating
model: {kind: autorec, dim: 32}
objectives:
  reconstruction: {user: 30, item: 30, user_bias: 4, item_bias: 2}
train: {batching: prefixes, batch_targets: 8192, learning_rate: 0.02, beta2: 0.98, weight_decay: 0, patience: 3}
