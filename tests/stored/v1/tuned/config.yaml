model:
  kind: transformer
  text: null
  dim: 16
  heads: 2
  blocks: 2
  max_len: 8
  dropout: 0.5
  inner: 16
objectives:
  next_item: {}
train:
  epochs: 3
  patience: 10
  plateau: 4
  watch: all
  validation_users: 50000
  batching: histories
  batch_targets: 64
  batch_users: 16
  replay: 0.1
  context: 0.25
  learning_rate: 0.01
  table_rate: 1.0
  decay: 1.0
  decay_epochs: 5
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  weight_decay: 0.1
  memory: 3.0
  average: 0.15
  precision: fp32
  softmax: auto
  negatives: 2048
  updates: sparse
recipe: sasrec
task: ranking
seed: 0
pretrain: null
adapt: []
provenance:
  dataset_hash: c319d04acf06e31e10b8c73ef067e79943d0962070724c0b3cbe71d73f4778fd
  last_times:
    all: 1705790070000000
    training: 1704030472000000
  from: null
  versions:
    seqrec: 0.1.0
    torch: 2.16.0+cu132
    numpy: 2.6.0
