model:
  kind: s2pnm
  text: null
  dim: 8
  gru: 8
  atoms: 6
  activation: relu
  variant: full
  dropout: 0.15
  read_ratings: true
objectives:
  squared_error:
    negatives: 256
    negative_weight: 0.1
  penalty:
    user: 50.0
    item: 200.0
    user_bias: 6.0
    item_bias: 3.0
    tables: {}
train:
  epochs: 12
  patience: 5
  watch: all
  validation_users: 50000
  batching: histories
  batch_targets: 64
  batch_users: 16
  replay: 0.1
  context: 0.25
  learning_rate: 0.005
  table_rate: 1.0
  decay: 0.9
  decay_epochs: 5
  beta1: 0.9
  beta2: 0.98
  epsilon: 1.0e-09
  weight_decay: 0.0
  average: 0.15
  precision: fp32
  softmax: auto
  negatives: 2048
  updates: sparse
recipe: s2pnm
task: rating
seed: 0
pretrain:
  model:
    kind: biasedmf
    text: null
    dim: 8
  objectives:
    squared_error:
      negatives: 256
      negative_weight: 0.1
    penalty:
      user: 20.0
      item: 20.0
      user_bias: 3.0
      item_bias: 2.0
      tables: {}
  train:
    epochs: 5
    patience: 10
    watch: all
    validation_users: 50000
    batching: prefixes
    batch_targets: 1024
    batch_users: 16
    replay: 0.1
    context: 0.25
    learning_rate: 0.01
    table_rate: 1.0
    decay: 1.0
    decay_epochs: 5
    beta1: 0.9
    beta2: 0.98
    epsilon: 1.0e-08
    weight_decay: 0.0
    average: 0.15
    precision: auto
    softmax: auto
    negatives: 2048
    updates: sparse
adapt: []
provenance:
  dataset_hash: c319d04acf06e31e10b8c73ef067e79943d0962070724c0b3cbe71d73f4778fd
  last_times:
    all: 1705790070000000
    training: 1704030472000000
  from: null
  versions:
    seqrec: 0.1.0
    torch: 2.13.0+cpu
    numpy: 2.4.6
