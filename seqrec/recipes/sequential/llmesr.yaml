# Two views of each item, its id and its text, with distillation from users of similar taste.
model: {kind: llmesr, inner: 64, heads: 1, blocks: 1}
objectives:
  sampled: {loss: softmax, negatives: 256, shared: true, unseen: false}
  distillation: {anchors: 8}
train: {patience: 6}
