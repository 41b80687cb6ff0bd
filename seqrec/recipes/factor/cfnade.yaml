# User-based CF-NADE, with weights shared among the rating levels.
task: rating
model: {kind: cfnade, dim: 8}
objectives:
  ordinal: {weights: 30, biases: 3}
train: {batch_targets: 4096, learning_rate: 0.03, beta2: 0.98, weight_decay: 0, patience: 3}
