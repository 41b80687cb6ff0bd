model:
  kind: relative
  text: auto
  dim: 16
  heads: 4
  blocks: 1
  max_len: 8
  dropout: 0.6
  inner: 16
  correction: 0.5
  popularity: 0.85
  trend: 1.0
  clock: time
objectives:
  soft_labels:
    horizon: 3
    decay: 0.3
train:
  epochs: 12
  patience: 4
  watch: served
  validation_users: 50000
  batching: histories
  batch_targets: 64
  batch_users: 16
  replay: 0.1
  context: 0.25
  learning_rate: 0.003
  table_rate: 4.0
  decay: 1.0
  decay_epochs: 5
  beta1: 0.9
  beta2: 0.999
  epsilon: 0.003
  weight_decay: 4.6
  average: 0.3
  precision: fp32
  softmax: full
  negatives: 1024
  updates: dense
recipe: best
task: ranking
seed: 0
pretrain: null
adapt: []
provenance:
  dataset_hash: b4ad0330e2a9d946f50dafa08e571994ba4c2d71bd4518966c5eef216615a888
  last_times:
    all: 1705790070000000
    training: 1704030472000000
  from: null
  versions:
    seqrec: 0.1.0
    torch: 2.13.0+cpu
    numpy: 2.4.6
