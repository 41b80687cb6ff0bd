# Two levels of attention over the earlier and the latest items, with the BPR loss.
model: {kind: shan, dim: 64}
objectives:
  sampled: {loss: bpr, negatives: 64, shared: true}
  penalty: {user: 0.1, item: 0.03, item_bias: 1}
train: {learning_rate: 0.02, beta2: 0.98, weight_decay: 0.1, patience: 5}
