# Our strongest ranker. It fits its settings to the data, and uses item text where there is any.
model: {kind: relative, dim: 256, heads: 4, blocks: 1}
objectives:
  soft_labels: {horizon: 8, repeats: 3}
train:
  learning_rate: 0.003
  table_rate: 4
  memory: 2
  average: 0.3
  patience: 4
  plateau: 1
  watch: served
  negatives: 1024
adapt:
  - model.text
  - model.dim
  - model.clock
  - model.trend
  - model.max_len
  - model.dropout
  - objectives.soft_labels.decay
  - train.batch_targets
  - train.patience
  - train.table_rate
  - train.weight_decay
  - train.epsilon
  - train.softmax
  - train.updates
