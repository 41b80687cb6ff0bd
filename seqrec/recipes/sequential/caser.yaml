# Convolutions over the last five items, trained on the next three.
model: {kind: caser, user_weight: 0.05}
objectives:
  sampled: {loss: softmax, negatives: 256, shared: true, unseen: false, horizon: 3}
train: {patience: 5}
