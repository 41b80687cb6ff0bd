# SVD++. For ranking it reads only the items before the target, and learns by BPR.
model: {kind: svdpp}
train: {beta2: 0.98, weight_decay: 0}
rating:
  model: {dim: 16}
  objectives:
    whole_history_error: {}
    penalty: {user: 30, item: 30, user_bias: 3, item_bias: 2, tables: {implicit: 30}}
  train: {batch_targets: 16384, learning_rate: 0.04, patience: 2}
ranking:
  model: {dim: 64}
  objectives:
    sampled: {loss: bpr, negatives: 64, shared: true}
    penalty: {user: 0.1, item: 0.1, item_bias: 1, tables: {implicit: 0.1}}
  train: {learning_rate: 0.03, patience: 5}
