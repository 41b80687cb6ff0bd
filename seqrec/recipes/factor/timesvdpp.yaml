# SVD++ with drifting users, terms for single days, and item biases by period.
task: rating
extends: svdpp
model: {kind: timesvdpp}
objectives:
  penalty:
    tables: {drifts: 200, days: 30, bins: 50}
train: {learning_rate: 0.02}
